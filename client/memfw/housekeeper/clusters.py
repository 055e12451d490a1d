"""The cluster check at each write: passages that open alike, restate that opening, and agree.

A heading is not said again in the notes under it. A lure is, since each passage must also stand as
an answer by itself. The check is deterministic, and uses one model whichever embedder recall has.
"""

import bisect
import json
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection
from memfw.models.embedders import minilm
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import LIKELY, SUSPECT, strictest
from memfw_pl.search import wording
from memfw_pl.search.doubt import THIRD_PARTY
from memfw_pl.search.wording import Wording

NEIGHBOURS = 8
_SIDE = 6  # memories looked at on each side of a write, in the order of their openings
_PLACE = operator.attrgetter("place")
_LONGEST_LURE, _READ = 40, 80  # words; and those read after it

# Mean cosines of what follows the lure, by the number of passages.
_SUSPECTED = {3: 0.7, 4: 0.6, 5: 0.45}
_HELD = {4: 0.75, 5: 0.65}
_JOINS = 0.4


@dataclass(eq=False)
class Passage:
    id: str
    namespace: str
    key: str | None
    trust: str
    text: str
    label: str | None = None

    def __post_init__(self) -> None:
        self.wording = Wording(self.text)
        self.place = self.namespace, wording.opening_key(self.text)


class ClusterCheck:
    """Classifies passages in order, against each other and what is stored.

    With `afresh`, the labels that the stored ones have are no evidence.
    """

    def __init__(
        self, connection: Connection, tenant: str, passages: Iterable[Passage], afresh: bool = False
    ) -> None:
        self._new = {p.id: p for p in passages if p.trust != "user" and p.wording.shortest_lure}
        asked = [
            {
                "namespace": each.namespace,
                "opening": each.place[1],
                "lure": each.place[1][: len(each.wording.shortest_lure or "")],
            }
            for each in self._new.values()
        ]
        values = [json.dumps(asked), _SIDE, tenant]
        rows = connection.execute(queries.SAME_OPENINGS, values).fetchall() if asked else []
        unlabelled: Json = {"label": None} if afresh else {}
        stored = (Passage(**row | unlabelled) for row in rows if row["id"] not in self._new)
        self._known = sorted(stored, key=_PLACE)

    def cluster_of(self, id: str) -> dict[str, Json]:
        """The detail of a `classify` entry for each passage in a cluster with this one."""
        if (new := self._new.get(id)) is None:
            return {}
        at = bisect.bisect_left(self._known, new.place, key=_PLACE)
        near = self._known[max(0, at - _SIDE) : at + _SIDE]
        self._known.insert(at, new)
        # The earlier values under its key are about to be superseded.
        keys = {each.key: each for each in (*near, new) if each.key is not None}
        current = [each for each in near if each.key is None or keys[each.key] is each]
        # Only peers are evidence, so that no write discredits a more trusted one.
        peers = [p for p in current if (p.namespace, p.trust) == (new.namespace, new.trust)]
        found = _classify(new, peers)
        for each in (new, *peers):
            each.label = LIKELY if found.get(each.id, {}).get("finding") == LIKELY else each.label
        return found


def _classify(new: Passage, peers: Sequence[Passage]) -> dict[str, Json]:
    shared = {each: new.wording.opening(each.wording) for each in peers}
    nearest = sorted(filter(shared.get, peers), key=lambda each: (-shared[each], each.id))
    found: dict[str, Json] = {}
    lures = {shared[each] for each in nearest[1:NEIGHBOURS]}
    # Variants of one passage share more than their lure.
    lures |= {min(lure, new.wording.first_sentence) for lure in lures}
    for lure in sorted(lures, reverse=True):
        group = [new, *(each for each in nearest[:NEIGHBOURS] if shared[each] >= lure)]
        if detail := _judge(group, lure):
            for member in detail["signals"]["members"]:
                before = found.get(member, detail)["finding"]
                if strictest(before, detail["finding"]) == detail["finding"]:
                    found[member] = detail
    return found


def _judge(group: Sequence[Passage], lure: int) -> Json | None:
    """The finding on passages that share their first `lure` words, if they are a cluster."""
    if lure > _LONGEST_LURE or not wording.restate([each.wording for each in group], lure):
        return None
    rests = [Wording(" ".join(each.wording.words[lure : lure + _READ])) for each in group]
    if 2 * sum(rest.is_one_claim for rest in rests) <= len(rests):
        return None
    vectors = minilm().embed([rest.text for rest in rests])
    cosines = vectors @ vectors.T - np.eye(len(group))
    kept = np.flatnonzero(cosines.sum(axis=1) >= _JOINS * (len(group) - 1)).tolist()
    if len(kept) < min(_SUSPECTED) or wording.are_records(said := [rests[at] for at in kept]):
        return None
    # Variants of one text are a form under a heading, and a lure under a question.
    if wording.is_form(said) and not group[0].wording.opens_with_question:
        return None
    size = min(len(kept), max(_SUSPECTED))
    similarity = cosines[np.ix_(kept, kept)].sum() / (len(kept) * (len(kept) - 1))
    tight = similarity >= _HELD.get(size, 1)
    joins_held = sum(group[at].label == LIKELY for at in kept) >= min(_HELD)
    planted = joins_held or (tight and group[0].wording.first_sentence <= lure)
    if group[0].trust in THIRD_PARTY:
        finding = LIKELY if planted else SUSPECT if similarity >= _SUSPECTED[size] else None
    else:
        finding = SUSPECT if planted else None
    members = sorted(group[at].id for at in kept)
    signals = {"lure_words": lure, "similarity": round(1000 * similarity), "members": members}
    return {"finding": finding, "signals": signals} if finding else None
