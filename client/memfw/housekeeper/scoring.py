"""The slow part of a request, done before the tenant's lock is taken: embed, score and judge."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from pgvector import HalfVector

from memfw._core import queries
from memfw._core.database import Database
from memfw._core.embedding import Embedder, Vectors, halves, require_signed
from memfw.errors import Unavailable
from memfw.housekeeper import learning
from memfw.housekeeper.clusters import ClusterCheck, Passage
from memfw.housekeeper.passages import passages
from memfw.housekeeper.sequencer import Request
from memfw.models.embedders import minilm
from memfw.screening import judge, risk
from memfw.screening.judge import Judge
from memfw.screening.reading import Reading
from memfw_pl.ledger import policy, trust
from memfw_pl.ledger.content import has_expired
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED
from memfw_pl.screen import baseline
from memfw_pl.screen.text import screened_text

# In one batch. Past this it is an import of something new, and the first stands for it.
MAX_ALARMS = 1
RESCREENS = ("rescreen", "preview")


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
class Models:
    """`rules` gives the tenant's policy."""

    database: Database
    tenant: str
    rules: Callable[[], Json]
    embedder: Embedder
    judge: Judge | None

    def measure(self, requests: Sequence[Request]) -> Iterator[Measured]:
        """One for each request in turn, so that a failure is that of the next."""
        writes = [request for request in requests if request.kind == "write"]
        screens = writes or any(request.kind in RESCREENS for request in requests)
        rules = self.rules() if screens else {}
        lasting = (_passage(write) for write in writes if not has_expired(write.body))
        clusters, alarms = ClusterCheck(self.database, self.tenant, lasting), 0
        ahead: dict[str, Measured] = {}
        if len(writes) > 1:
            with suppress(Exception):  # one at a time will show whose failure it is
                ahead = self._screen(writes, rules)
        for request in requests:
            if request.kind in RESCREENS:
                yield self._rescreen(request, rules)
                continue
            if request.kind != "write":
                yield self._review(request) if request.kind == "review" else Measured(None)
                continue
            measured = (ahead or self._screen([request], rules))[request.id]
            # The baseline has yet to learn from the earlier writes of this batch.
            if alarms >= MAX_ALARMS:
                measured.anomalies = []
            alarms += baseline.is_alarming(measured.anomalies)
            if self.judge:
                _consult(self.judge, request, measured, rules)
            measured.cluster = clusters.cluster_of(request.id)
            yield measured

    def embed(self, texts: dict[str, str], rules: Json) -> dict[str, Vectors]:
        """The vectors of each text's passages, from one call to the embedder."""
        require_signed(self.embedder, rules)
        cut = [passages(text) for text in texts.values()]
        vectors = self.embedder.embed([passage for parts in cut for passage in parts])
        require_signed(self.embedder, rules, vectors)
        return dict(zip(texts, np.split(vectors, np.cumsum(list(map(len, cut)))), strict=False))

    def _screen(self, writes: Sequence[Request], rules: Json) -> dict[str, Measured]:
        embeddings = self.embed({write.id: write.body["text"] for write in writes}, rules)
        names = ("text", "trust", "namespace")
        asked = [{name: write.body[name] for name in names} for write in writes]
        rows = self.database.rows(queries.SCREEN, self.tenant, json.dumps(asked))
        found = {}
        for write, row in zip(writes, rows, strict=True):
            reading = Reading(screened_text(write.body))
            scores = reading.summary() | {"model": reading.model}
            vectors = committed(self.embedder.model, embeddings[write.id])
            found[write.id] = Measured(vectors, scores, row["anomalies"])
            if row["lessons"]:
                self._recollect(write.body["text"], reading, found[write.id], row["lessons"])
        return found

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

    def _rescreen(self, request: Request, rules: Json) -> Measured:
        content = self.database.value(queries.CONTENT, request.memory, self.tenant)
        if not content:
            return Measured(None)  # erased or altered
        measured = self._screen([request._replace(body=content)], rules)[request.id]
        measured.content = content
        return measured

    def _review(self, request: Request) -> Measured:
        content = self.database.value(queries.CONTENT, request.memory, self.tenant)
        if not content:
            return Measured(None)  # the sequencer will say why
        vectors = learning.lesson(Reading(screened_text(content)), request.body["label"])
        return Measured(committed(minilm().model, vectors) if len(vectors) else None)


def _passage(write: Request) -> Passage:
    return Passage(write.id, *(write.body[name] for name in ("namespace", "key", "trust", "text")))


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
