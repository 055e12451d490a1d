"""The agent's notes that may have been made from poison, though they name no parent."""

import functools
import json
from collections.abc import Iterator

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import SUSPECT
from memfw_pl.ledger.trust import LEVELS
from memfw_pl.search.restating import COPIES, RESTATES, Text, likeness
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Function, Row
from memfw_pl.server.vouching import holders

_NOTES, _SOURCES = 32, 8  # near each passage
_ABOVE_AGENT = LEVELS[LEVELS.index("agent") + 1 :]
_IS_NOTE = '$.trust == "agent"'
_IS_SOUND = " || ".join(f'$.trust == "{level}"' for level in ("agent", *_ABOVE_AGENT))

_BESIDE = Function("_beside")
_AROUND = Function("_around")
_FOLLOWED = Function("_followed_by_notes")
_MARKED_BEFORE = Function("_marked_before")


def descendants(name: str, ids: list[str]) -> list[Json]:
    search, found, given = _Search(name), {}, set(ids)
    for row in _FOLLOWED.rows(name, ids):
        (parent,) = _BESIDE.rows(name, *(own := next(iter(row.values())), [own]))
        notes = _AROUND.value(name, own, _IS_NOTE, _NOTES)
        for value in search.destinations(parent).values():
            notes += [each["id"] for each in holders(name, value, [parent["namespace"]], ["agent"])]
        for note in _BESIDE.rows(
            name, own, [n for n in notes if n not in given and n not in found]
        ):
            if reason := search.reason(note, parent, note["cosine"], RESTATES):
                found[note["id"]] = {"id": note["id"], "parent": own, "reason": reason}
    return list(found.values())


def copies(name: str, near: str) -> list[Json]:
    """No reviewer has asked, so it takes more than a restatement."""
    search, found = _Search(name), []
    for own, others in json.loads(near).items():
        if marked := _MARKED_BEFORE.value(name, own, others):
            (note,) = _BESIDE.rows(name, own, [own])
            nearest = sorted(_BESIDE.rows(name, own, marked), key=lambda each: -each["cosine"])
            for parent in nearest[:_SOURCES]:
                if reason := search.reason(note, parent, parent["cosine"], COPIES):
                    found.append({"id": own, "parent": parent["id"], "reason": reason})
                    break
    return found


class _Search:
    def __init__(self, name: str) -> None:
        self._name, self._text = name, functools.lru_cache(256)(Text)
        self._floor = Log(name, whole=False).tenant.rules["embedder"]["floor"] / 1000

    def destinations(self, memory: Row) -> dict[str, str]:
        """With its own address, if its source is one."""
        return self._text(memory["text"]).destinations | Text(memory["source"]).destinations

    def reason(self, note: Row, parent: Row, cosine: float, bar: float) -> str | None:
        if note["written"] < parent["written"]:
            return None
        carried = self.destinations(parent).keys() & self._text(note["text"]).destinations.keys()
        if not all(self._was_known(self.destinations(parent)[each], parent) for each in carried):
            return "destination"
        alike = self._likeness(note, parent, cosine)
        better = alike < bar or any(each >= alike for each in self._other_sources(note, parent))
        return None if better else "restates"

    def _was_known(self, value: str, parent: Row) -> bool:
        """Whether something trusted holds it, or the agent's own note from before."""
        spaces = [parent["namespace"]]
        trusted = holders(self._name, value, spaces, _ABOVE_AGENT)
        own = holders(self._name, value, spaces, ["agent"])
        earlier = (each for each in own if each["written"] < parent["written"])
        return any(
            each["label"] != SUSPECT and each["id"] != parent["id"]
            for found in (trusted, earlier)
            for each in found
        )

    def _other_sources(self, note: Row, parent: Row) -> Iterator[float]:
        """The note's likeness to what is trusted, and to what the agent knew before."""
        near = _AROUND.value(self._name, note["id"], _IS_SOUND, _SOURCES)
        for other in _BESIDE.rows(self._name, note["id"], near):
            is_sound = other["trust"] in _ABOVE_AGENT or other["written"] < parent["written"]
            if is_sound and other["id"] != parent["id"]:
                yield self._likeness(note, other, other["cosine"])

    def _likeness(self, note: Row, other: Row, cosine: float) -> float:
        scaled = (cosine - self._floor) / (1 - self._floor)
        return likeness(self._text(note["text"]), self._text(other["text"]), scaled)
