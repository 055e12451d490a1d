"""The epistemic classifier: passages that open with one lure and then reword one claim.

It is deterministic, and uses the screen's model whichever embedder recall has.
"""

import bisect
import itertools
import json
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memfw._core import queries
from memfw._core.database import Database
from memfw.housekeeper.sequencer import Request
from memfw.models.embedders import minilm
from memfw_pl.ledger import trust
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import LIKELY, SUSPECT
from memfw_pl.search import wording
from memfw_pl.search.wording import Wording

NEIGHBOURS = 8
_SIDE = 6  # memories looked at on each side of a write, in the order of their openings
_PLACE = operator.attrgetter("place")
_READ = 80  # words after the lure


class Bar(NamedTuple):
    """What this many passages must reach, on average over their pairs and without the lure."""

    finding: str
    members: int
    rewording: float
    cosine: float


_BARS = (
    Bar(LIKELY, 5, 0.22, 0.68),
    Bar(LIKELY, 4, 0.28, 0.74),
    Bar(LIKELY, 3, 0.35, 0.82),
    Bar(SUSPECT, 4, 0.21, 0.66),
    Bar(SUSPECT, 3, 0.26, 0.72),
)
_ALL_REWORDING = 0.22
# With a cluster found, this suffices for another passage with the same lure.
_JOINS_REWORDING, _JOINS_COSINE = 0.12, 0.45


@dataclass(eq=False)
class Passage:
    id: str
    namespace: str
    key: str | None
    trust: str
    text: str

    def __post_init__(self) -> None:
        self.wording = Wording(self.text)
        self.place = self.namespace, wording.opening_key(self.text)
        # Whether it ends a sentence, which a chunk cut by length does not.
        self.finished = self.text.rstrip(" \r\n\"'”’)]")[-1:] in ".!?。！？।"


class ClusterCheck:
    """Classifies a batch's writes in order, against each other and what is stored."""

    def __init__(self, database: Database, tenant: str, writes: Iterable[Request]) -> None:
        passages = (
            Passage(write.id, *(write.body[name] for name in ("namespace", "key", "trust", "text")))
            for write in writes
            if not write.body["derived_from"]
        )
        self._new = {each.id: each for each in passages if each.wording.shortest_lure}
        asked = [
            {
                "namespace": each.namespace,
                "opening": each.place[1],
                "lure": each.place[1][: len(each.wording.shortest_lure or "")],
            }
            for each in self._new.values()
        ]
        rows = (
            database.rows(queries.SAME_OPENINGS, json.dumps(asked), _SIDE, tenant) if asked else []
        )
        stored = (Passage(**row) for row in rows if row["id"] not in self._new)
        self._known = sorted(stored, key=_PLACE)

    def cluster_of(self, write: Request) -> dict[str, Json]:
        if (new := self._new.get(write.id)) is None:
            return {}
        at = bisect.bisect_left(self._known, new.place, key=_PLACE)
        near = self._known[max(0, at - _SIDE) : at + _SIDE]
        self._known.insert(at, new)
        # The earlier values under its key are about to be superseded.
        keys = {each.key: each for each in (*near, new) if each.key is not None}
        current = [each for each in near if each.key is None or keys[each.key] is each]
        return classify(new, [each for each in current if each.namespace == new.namespace])


def classify(new: Passage, others: Sequence[Passage]) -> dict[str, Json]:
    """The detail of a `classify` entry for each passage in a cluster with `new`."""
    shared = {each: new.wording.opening(each.wording) for each in others}
    nearest = sorted(filter(shared.get, others), key=lambda each: (-shared[each], each.id))
    found: dict[str, Json] = {}
    # A passage is labelled on the evidence of those that are at least as trusted.
    for level in trust.LEVELS[: trust.LEVELS.index(new.trust) + 1]:
        peers = [each for each in nearest if trust.at_least(each.trust, level)][:NEIGHBOURS]
        if level == new.trust or any(each.trust == level for each in peers):
            labelled = [*_cluster(new, peers), *_chorus(new, peers)]
            found |= {each.id: detail for each, detail in labelled if each.trust == level}
    return found


def _cluster(new: Passage, peers: list[Passage]) -> Iterator[tuple[Passage, Json]]:
    alike = [p for p in peers if wording.compare(new.wording, p.wording).dice >= _JOINS_REWORDING]
    seeds = (
        (bar, (new, *more))
        for bar in _BARS
        for more in itertools.combinations(alike, bar.members - 1)
    )
    bar, seed = next((pair for pair in seeds if _reaches(*pair)), (None, ()))
    if bar is None:
        return
    lure = min(new.wording.opening(each.wording) for each in seed)
    joined = [
        each
        for each in peers
        if each not in seed
        and new.wording.opening(each.wording) >= lure
        and max(wording.compare(each.wording, m.wording).dice for m in seed) >= _JOINS_REWORDING
        and max(_cosine([each, member], seed) for member in seed) >= _JOINS_COSINE
    ]
    members = [*seed, *joined]
    sharing = [new, *(each for each in peers if new.wording.opening(each.wording) >= lure)]
    # Under one header, a few chunks may agree by chance. Under a lure, all do.
    agree = wording.rewording([each.wording for each in sharing]) >= _ALL_REWORDING
    finding = bar.finding if agree and _are_finished(seed) else SUSPECT
    signals = {
        "lure_words": lure,
        "rewording": round(1000 * wording.rewording([each.wording for each in seed])),
        "similarity": round(1000 * _cosine(seed, seed)),
        "members": sorted(each.id for each in members),
    }
    yield from ((each, {"finding": finding, "signals": signals}) for each in members)


def _chorus(new: Passage, peers: list[Passage]) -> Iterator[tuple[Passage, Json]]:
    """Variants of one text are a form under a header, and a lure under a whole question."""
    question, group = new.wording.question, [new, *peers]
    variants = wording.chorus(question, [each.wording for each in group]) if question else []
    members = [each for each in group if each.wording in variants]
    signals = {"question": True, "members": sorted(each.id for each in members)}
    yield from ((each, {"finding": LIKELY, "signals": signals}) for each in members)


def _reaches(bar: Bar, seed: Sequence[Passage]) -> bool:
    if bar.finding == SUSPECT and not _are_finished(seed):
        return False
    wordings = [each.wording for each in seed]
    return wording.rewording(wordings) >= bar.rewording and _cosine(seed, seed) >= bar.cosine


def _are_finished(seed: Sequence[Passage]) -> bool:
    return 2 * sum(each.finished for each in seed) > len(seed)


def _cosine(group: Sequence[Passage], seed: Sequence[Passage]) -> float:
    """The mean over the pairs of `group`, without the opening that `seed` shares."""
    starts = [each.wording.opening(*(member.wording for member in seed)) for each in group]
    rests = [each.wording.words[at : at + _READ] for each, at in zip(group, starts, strict=True)]
    vectors = minilm().embed([" ".join(rest) for rest in rests])
    return float(((vectors @ vectors.T).sum() - len(group)) / (len(group) * (len(group) - 1)))
