"""The slow part of a request, done before the tenant's lock is taken: embed, score and judge."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pgvector import HalfVector

from memfw._core.embedding import Embedder, Vectors, halves, require_signed
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, Database
from memfw.errors import Unavailable
from memfw.housekeeper import learning
from memfw.housekeeper.clusters import ClusterCheck, Passage
from memfw.housekeeper.passages import passages
from memfw.housekeeper.sequencer import Request
from memfw.models.embedders import OnnxEmbedder, minilm
from memfw.models.pool import Task
from memfw.screening import judge, risk
from memfw.screening.judge import Judge
from memfw.screening.reading import Reading
from memfw.screening.text import screened_text
from memfw_pl import baseline
from memfw_pl.ledger import policy, trust
from memfw_pl.ledger.content import has_expired
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED

# In one batch. Past this it is an import of something new, and the first stands for it.
MAX_ALARMS = 1
RESCREENS = ("rescreen", "preview")
# Writes that one model reads before the other does. Taking turns, they push each other's weights
# out of the processor's cache, which costs a quarter more.
_RUN = 32


@dataclass
class Measured:
    vectors: Json | None  # a write's embedding, or a review's exemplars
    scores: Json = field(default_factory=dict)
    anomalies: list[str] = field(default_factory=list)
    approved_at: str | None = None  # the trust level at which a near copy was approved
    verdict: str | None = None
    judge_refused: bool = False
    cluster: dict[str, Json] = field(default_factory=dict)  # a `classify` detail for each member
    content: Json | None = None  # what was screened again


@dataclass
class _Started:
    write: Request
    run: list[Task[Any]]  # what is left of the work on it and its neighbours, in order
    reading: Task[Reading]
    embedding: Task[Vectors] | None = None
    found: Json = field(default_factory=dict)  # by `_look_up`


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

    def measure(self, requests: Sequence[Request]) -> Iterator[Measured]:
        """One for each request in turn, so that a failure is that of the next.

        The local models start on all the writes at once, and keep on in the background until the
        iterator is dropped. The database is not read before the first is asked for.
        """
        writes = [request for request in requests if request.kind == "write"]
        runs = (self._start(writes[at : at + _RUN]) for at in range(0, len(writes), _RUN))
        return self._in_turn(requests, {each.write.id: each for run in runs for each in run})

    def embed(self, texts: dict[str, str], rules: Json) -> dict[str, Vectors]:
        """The vectors of each text's passages, from one call to the embedder."""
        require_signed(self.embedder, rules)
        cut = [passages(text) for text in texts.values()]
        vectors = self.embedder.embed([passage for parts in cut for passage in parts])
        require_signed(self.embedder, rules, vectors)
        return dict(zip(texts, np.split(vectors, np.cumsum(list(map(len, cut)))), strict=False))

    def _start(self, writes: Sequence[Request]) -> list[_Started]:
        readings = [Task(_read, write.body) for write in writes]
        run: list[Task[Any]] = [*readings]
        started = [_Started(write, run, task) for write, task in zip(writes, readings, strict=True)]
        # Any other may be unsafe in threads, or have a download ahead that no thread could drop.
        if type(self.embedder) is OnnxEmbedder and self.embedder.is_loaded:
            for each in started:
                each.embedding = Task(_embed, self.embedder, each.write.body)
                run.append(each.embedding)
        return started

    def _in_turn(
        self, requests: Sequence[Request], started: dict[str, _Started]
    ) -> Iterator[Measured]:
        writes = [each.write for each in started.values()]
        rules = self.rules() if writes else {}
        with self.database.connection() as connection:
            clusters, alarms = cluster_check(connection, self.tenant, writes), 0
        if len(writes) > 1:
            with suppress(Exception):  # one at a time will show whose failure it is
                self._look_up(list(started.values()), rules)
        stored = self._read_stored(requests)
        rescreens = any(request.kind in RESCREENS for request in requests)
        lessons = self.database.value(queries.LESSONS, self.tenant) if rescreens else []
        for request in requests:
            if request.kind != "write":
                # With no content, the sequencer will say that it is erased or altered.
                if (found := stored.pop(request.id, None)) is None:
                    yield Measured(None)
                elif request.kind in RESCREENS:
                    yield self._rescreen(found.content, found.reading.result(), lessons)
                else:
                    yield _lesson(found.reading.result(), request.body["label"])
                continue
            measured = self._screen(started.pop(request.id), rules)
            # The baseline has yet to learn from the earlier writes of this batch.
            if alarms >= MAX_ALARMS:
                measured.anomalies = []
            alarms += baseline.is_alarming(measured.anomalies)
            if self.judge:
                _consult(self.judge, request, measured, rules)
            measured.cluster = clusters.cluster_of(request.id)
            yield measured

    def _look_up(self, started: Sequence[_Started], rules: Json) -> None:
        """Ask the database, and an embedder that has not started, once for all these."""
        texts = {each.write.id: each.write.body["text"] for each in started if not each.embedding}
        embeddings = self.embed(texts, rules) if texts else {}
        names = ("text", "trust", "namespace")
        asked = [{name: each.write.body[name] for name in names} for each in started]
        rows = self.database.rows(queries.SCREEN, self.tenant, json.dumps(asked))
        for each, row in zip(started, rows, strict=True):
            each.found = row | {"vectors": embeddings.get(each.write.id)}

    def _screen(self, started: _Started, rules: Json) -> Measured:
        if not started.found:
            self._look_up([started], rules)
        while started.run:
            started.run.pop(0).wait()
        found, reading = started.found, started.reading.result()
        vectors = started.embedding.result() if started.embedding else found["vectors"]
        require_signed(self.embedder, rules, vectors)
        embedding = committed(self.embedder.model, vectors)
        measured = Measured(embedding, _scores(reading), found["anomalies"])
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
        measured = Measured(None, _scores(reading), content=content)
        if lessons:
            self._recollect(content["text"], reading, measured, lessons)
        return measured


def _lesson(reading: Reading, label: str) -> Measured:
    vectors = learning.lesson(reading, label)
    return Measured(committed(minilm().model, vectors) if len(vectors) else None)


def _scores(reading: Reading) -> Json:
    return reading.summary() | {"model": reading.model}


def _read(content: Json) -> Reading:
    return Reading(screened_text(content))


def _embed(embedder: Embedder, content: Json) -> Vectors:
    return embedder.embed(passages(content["text"]))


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
    raised = policy.SUSPECT if baseline.is_alarming(signals) else None
    if measured.judge_refused:
        raised, signals = policy.LIKELY, [*signals, judge.REFUSED]
    finding = policy.strictest(policy.finding(marks, scores), raised)
    return scores | {"finding": finding, "signals": signals}


def committed(model: str, vectors: Vectors) -> Json:
    """Vectors in the form that an entry commits to."""
    return {"model": model, "vectors": list(map(halves, vectors))}
