"""The slow part of a request, done before the tenant's lock is taken: embed, score and judge."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from pgvector import HalfVector

from memfw._core.embedding import Embedder, Vectors, embedded_passages, halves, require_signed
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, Database
from memfw.errors import Unavailable
from memfw.housekeeper import learning
from memfw.housekeeper.clusters import ClusterCheck, Passage
from memfw.housekeeper.sequencer import Request
from memfw.models.embedders import OnnxEmbedder, minilm
from memfw.models.pool import Task
from memfw.screening import holding, judge, risk
from memfw.screening.judge import Judge
from memfw.screening.reading import Reading
from memfw.screening.text import screened_text
from memfw_pl import baseline
from memfw_pl.ledger import policy, trust
from memfw_pl.ledger.content import has_expired
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED

logger = logging.getLogger("memfw")

RESCREENS = ("rescreen", "preview")
# Writes that one model reads before the other does. Taking turns, they push each other's weights
# out of the processor's cache, which costs a quarter more.
_GROUP = 32


@dataclass
class Measured:
    vectors: Json | None  # a write's embedding, or a review's exemplars
    scores: Json = field(default_factory=dict)
    anomalies: list[str] = field(default_factory=list)
    approved_at: str | None = None  # the trust level at which a near copy was approved
    verdict: str | None = None
    judge_refused: bool = False
    cluster: dict[str, Json] = field(default_factory=dict)  # a `classify` detail for each member
    content: Json = field(default_factory=dict)  # what was screened
    reading: Reading | None = None


@dataclass
class _Started:
    write: Request
    group: list[Task[Any]]  # what is left of the work on it and its neighbours, in order
    reading: Task[Reading]
    embedding: Callable[[], Vectors] | None = None


Begun = dict[str, _Started]  # the models' work on each write, which is called off when dropped


@dataclass
class _Stored:
    content: Json
    reading: Task[Reading]


@dataclass
class Models:
    """`rules` gives the tenant's policy."""

    database: Database
    tenant: str
    rules: Callable[[], Json]
    embedder: Embedder
    judge: Judge | None

    def begin(self, requests: Sequence[Request], begun: Begun) -> None:
        """Have the local models work in the background on these writes, and on no others."""
        for dropped in begun.keys() - {request.id for request in requests}:
            del begun[dropped]
        new = [each for each in requests if each.kind == "write" and each.id not in begun]
        for at in range(0, len(new), _GROUP):
            begun |= {each.write.id: each for each in self._start(new[at : at + _GROUP])}

    def measure(self, requests: Sequence[Request], begun: Begun) -> Iterator[Measured]:
        """One for each request in turn, against the store as it now stands."""
        writes = [request for request in requests if request.kind == "write"]
        rules = self.rules() if writes else {}
        with self.database.connection() as connection:
            clusters = cluster_check(connection, self.tenant, writes)
        if not all(begun[write.id].embedding for write in writes):
            self._embed_together([each for each in begun.values() if not each.embedding], rules)
        names = ("text", "trust", "namespace")
        asked = json.dumps([{name: write.body[name] for name in names} for write in writes])
        found = iter(self.database.rows(queries.SCREEN, self.tenant, asked) if writes else [])
        stored = self._read_stored(requests)
        rescreens = any(request.kind in RESCREENS for request in requests)
        lessons = self.database.value(queries.LESSONS, self.tenant) if rescreens else []
        for request in requests:
            if request.kind == "write":
                measured = self._screen(begun[request.id], next(found), rules)
                if self.judge:
                    _consult(self.judge, request, measured, rules)
                measured.cluster = clusters.cluster_of(request.id)
                yield measured
            elif (memory := stored.pop(request.id, None)) is None:
                yield Measured(None)  # with no content, the sequencer says it is erased or altered
            elif request.kind in RESCREENS:
                yield self._rescreen(memory.content, memory.reading.result(), lessons)
            else:
                yield _lesson(memory.reading.result(), request.body["label"])

    def embed(self, texts: dict[str, str], rules: Json) -> dict[str, Vectors]:
        """The vectors of each text's passages, from one call to the embedder."""
        require_signed(self.embedder, rules)
        cut = [embedded_passages(text) for text in texts.values()]
        vectors = self.embedder.embed([passage for parts in cut for passage in parts])
        require_signed(self.embedder, rules, vectors)
        return dict(zip(texts, np.split(vectors, np.cumsum(list(map(len, cut)))), strict=False))

    def _start(self, writes: Sequence[Request]) -> list[_Started]:
        readings = [Task(_read, write.body) for write in writes]
        group: list[Task[Any]] = [*readings]
        started = [_Started(w, group, task) for w, task in zip(writes, readings, strict=True)]
        # Any other may be unsafe in threads, or have a download ahead that no thread could drop.
        if type(self.embedder) is OnnxEmbedder and self.embedder.is_loaded:
            for each in started:
                group.append(task := Task(_embed, self.embedder, each.write.body))
                each.embedding = task.result
        return started

    def _embed_together(self, started: Sequence[_Started], rules: Json) -> None:
        """One call for all. If it fails, a call for each will show whose failure it is."""
        require_signed(self.embedder, rules)
        for each in started:
            each.embedding = partial(_embed, self.embedder, each.write.body)
        if len(started) == 1:
            return
        try:
            found = self.embed({each.write.id: each.write.body["text"] for each in started}, rules)
        except Exception as failure:
            logger.info("%d texts will be embedded one at a time: %r", len(started), failure)
        else:
            for each in started:
                each.embedding = found[each.write.id].view

    def _screen(self, started: _Started, found: Json, rules: Json) -> Measured:
        while started.group:
            started.group.pop(0).wait()
        assert started.embedding
        reading, vectors = started.reading.result(), started.embedding()
        require_signed(self.embedder, rules, vectors)
        embedding = committed(self.embedder.model, vectors)
        measured = Measured(embedding, _scores(reading), found["anomalies"])
        measured.content, measured.reading = started.write.body, reading
        if found["lessons"]:
            self._recollect(started.write.body["text"], reading, measured, found["lessons"])
        return measured

    def _recollect(
        self, text: str, reading: Reading, measured: Measured, lessons: list[str]
    ) -> None:
        """Apply what this tenant's reviewers decided about texts like this one."""
        if CONFIRMED in lessons:
            windows = list(map(HalfVector, reading.vectors))
            rejected = self.database.value(queries.REJECTED_NEAR, windows, self.tenant)
            likeness = (learning.likeness(each, text, reading) for each in rejected)
            measured.scores["similarity"] = max([measured.scores["similarity"], *likeness])
        if learning.is_doubtful(measured.scores) and len(flagged := learning.flagged(reading)):
            windows = list(map(HalfVector, flagged))
            measured.approved_at = self.database.value(queries.APPROVED_AT, windows, self.tenant)

    def _read_stored(self, requests: Sequence[Request]) -> dict[str, _Stored]:
        """Start on the memory of each review and rescreen, by the request's id."""
        about = {each.id: each.memory for each in requests if each.kind in (*RESCREENS, "review")}
        if not about:
            return {}
        records = self.database.value(queries.RECORDS, [*about.values()], self.tenant)
        contents = {record["id"]: record.get("content") for record in records}
        return {
            request: _Stored(content, Task(_read, content))
            for request, memory in about.items()
            if (content := contents.get(memory))
        }

    def _rescreen(self, content: Json, reading: Reading, lessons: list[str]) -> Measured:
        measured = Measured(None, _scores(reading), content=content, reading=reading)
        if lessons:
            self._recollect(content["text"], reading, measured, lessons)
        return measured


def runs(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Cut wherever a finding could turn on a request that is not yet committed."""
    start, has_decision = 0, False
    for at, request in enumerate(requests):
        is_screened = request.kind in ("write", *RESCREENS)
        if at > start and is_screened and (has_decision or _meets_baseline(request)):
            yield requests[start:at]
            start, has_decision = at, False
        has_decision |= not is_screened and request.kind != "outcome"
    if requests:
        yield requests[start:]


def _meets_baseline(request: Request) -> bool:
    content = request.body
    return content.get("trust") != "user" and bool(baseline.destinations(content.get("text", "")))


def _lesson(reading: Reading, label: str) -> Measured:
    vectors = learning.lesson(reading, label)
    return Measured(committed(minilm().model, vectors) if len(vectors) else None)


def _scores(reading: Reading) -> Json:
    return reading.summary() | {"model": reading.model}


def _read(content: Json) -> Reading:
    return Reading(screened_text(content))


def _embed(embedder: Embedder, content: Json) -> Vectors:
    return embedder.embed(embedded_passages(content["text"]))


def cluster_check(connection: Connection, tenant: str, requests: Sequence[Request]) -> ClusterCheck:
    """Of the writes among these, against the store as it now stands."""
    names = ("namespace", "key", "trust", "text")
    lasting = (each for each in requests if each.kind == "write" and not has_expired(each.body))
    return ClusterCheck(
        connection, tenant, (Passage(w.id, *map(w.body.__getitem__, names)) for w in lasting)
    )


def _consult(ask: Judge, write: Request, measured: Measured, rules: Json) -> None:
    content = write.body
    screen = screen_of(measured, content["trust"], rules)
    if screen["finding"] != policy.SUSPECT:
        return
    about = content["source"], content["trust"], screen["patterns"], risk.score(screen)
    try:
        answer = ask(judge.prompt(screened_text(content), *about))
    except Unavailable as error:
        if not judge.is_refusal(error, write.attempts):
            raise
        measured.judge_refused = True
    else:
        measured.verdict = judge.read(answer).verdict.lower()


def screen_of(measured: Measured, level: str, rules: Json) -> Json:
    """The detail of a write's screen entry at this trust level, except for `held`."""
    marks, scores, signals = rules["thresholds"][level], measured.scores, measured.anomalies
    if measured.approved_at and trust.at_least(level, measured.approved_at):
        scores, signals = learning.soften(marks, scores), [learning.APPROVED_BEFORE]
    elif measured.reading:
        scores = scores | holding.held(measured.content["text"], measured.reading, level, marks)
    raised = policy.SUSPECT if baseline.is_alarming(signals) else None
    if measured.judge_refused:
        raised, signals = policy.LIKELY, [*signals, judge.REFUSED]
    finding = policy.strictest(policy.finding(marks, scores), raised)
    return scores | {"finding": finding, "signals": signals}


def committed(model: str, vectors: Vectors) -> Json:
    """Vectors in the form that an entry commits to."""
    return {"model": model, "vectors": list(map(halves, vectors))}
