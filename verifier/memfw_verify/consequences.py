"""Finds the entries that are due: holds, releases, reinstatements and supersessions."""

import sys
from array import array
from collections.abc import Iterator
from hashlib import sha256

from .chains import Memories
from .encoding import Object, canonical
from .epistemic import QUARANTINED
from .report import Problem
from .shapes import TRUST_LEVELS

NEVER = -1  # before every index


class Consequences:
    """Give it each sound content and note of a replayed log, then ask what is unmet."""

    def __init__(self, memories: Memories, distrusts: dict[int, Object]) -> None:
        self._memories, self._distrusts = memories, distrusts
        self._names: dict[int, str] = {}  # of the distrusts, by index
        self._sources: list[str | None] = [None] * len(memories.rows)
        self._keys: list[bytes | None] = [None] * len(memories.rows)  # each with its namespace

    def read_content(self, memory: str, content: Object) -> None:
        row = self._memories.rows[memory]
        if self._distrusts:
            self._sources[row] = sys.intern(_fold(content["source"]))
        if content["key"] is not None:
            self._keys[row] = sha256(canonical([content["namespace"], content["key"]])).digest()

    def read_note(self, index: int, text: str) -> None:
        if index in self._distrusts:
            self._names[index] = _fold(text)

    def unmet(self, withheld: bool) -> Iterator[Problem]:
        """`withheld` says that the export lacks some content."""
        blind = bool(self._distrusts) and (withheld or len(self._names) < len(self._distrusts))
        for step in (self._holds(blind), self._reinstatements(), self._supersessions()):
            for memory, due in step:
                yield Problem("unmet", None, memory, f"{due} is due, and was not made")

    def _holds(self, blind: bool) -> Iterator[tuple[str, str]]:
        """Releases too. A parent is written before its child, so one pass has seen it."""
        memories = self._memories
        standing = _Standing({} if blind else self._names, self._distrusts)
        free = bytearray()
        passed_on = array("q")  # the latest distrust that reaches each memory's children through it
        for memory, row in memories.rows.items():
            labels, parents = memories.epistemic[memory].state, memories.parents.get(row, ())
            held, erased = labels.get("held"), memories.erased(memory)
            covered = standing.latest_over(self._sources[row])
            reached = max([covered, *(passed_on[parent] for parent in parents)])
            free.append(_free(labels.get("label")))
            passed_on.append(reached if held and not erased else NEVER)
            if erased or not labels:
                continue
            cause = covered != NEVER or not all(free[parent] for parent in parents)
            outranked = memory in memories.reviewed and memories.reviewed[memory] > reached
            if cause and not held and not outranked:
                yield memory, "a hold"
            elif held and not cause and not blind:
                yield memory, "a release"

    def _reinstatements(self) -> Iterator[tuple[str, str]]:
        memories = self._memories
        fallen: dict[str, bool] = {}
        for memory in filter(memories.successors.__contains__, memories.rows):
            eligible = _free(memories.label(memory)) and not memories.erased(memory)
            if eligible and self._has_fallen(memories.successors[memory], fallen):
                yield memory, "a reinstatement"

    def _has_fallen(self, memory: str, known: dict[str, bool]) -> bool:
        """The walk ends, since a memory had no successor when it became one."""
        memories, passed = self._memories, []
        while memory not in known and memories.label(memory) in QUARANTINED:
            if memory in memories.successors and not memories.erased(memory):
                passed.append(memory)
                memory = memories.successors[memory]
            else:
                known[memory] = memories.provenance[memory].state["life"] == "current"
        fallen = known.get(memory, False)
        known.update(dict.fromkeys(passed, fallen))
        return fallen

    def _supersessions(self) -> Iterator[tuple[str, str]]:
        memories, due = self._memories, []
        highest: dict[str | bytes, int] = {}  # each line's trust, among the later stored memories
        for memory, row in reversed(memories.rows.items()):
            state = memories.provenance[memory].state
            if state["life"] != "current" or not _free(memories.label(memory)):
                continue
            rank, key = TRUST_LEVELS.index(state["trust"]), self._keys[row]
            rivals = highest.get(state.get("line", memory), -1), highest.get(key or b"", -1)
            if max(rivals) >= rank:
                due.append(memory)
            # Nothing earlier is in the line that a memory starts.
            for line in filter(None, (state.get("line"), key)):
                highest[line] = max(rank, highest.get(line, rank))
        return ((memory, "a supersession") for memory in reversed(due))


class _Standing:
    """The distrusts that stand."""

    def __init__(self, names: dict[int, str], details: dict[int, Object]) -> None:
        self._whole: dict[str, int] = {}
        self._prefixes: dict[str, int] = {}
        for index, name in sorted(names.items()):
            indexes = self._prefixes if "prefix" in details[index] else self._whole
            indexes[name] = index if details[index]["distrusted"] else NEVER
        self._lengths = {len(prefix) for prefix in self._prefixes}

    def latest_over(self, source: str | None) -> int:
        """The index of the last that covers a source."""
        if source is None:
            return NEVER
        by_prefix = (self._prefixes.get(source[:length], NEVER) for length in self._lengths)
        return max([self._whole.get(source, NEVER), *by_prefix])


def _free(label: str | None) -> bool:
    return label is not None and label not in QUARANTINED


def _fold(name: str) -> str:
    """`bytes.lower` changes ASCII letters alone."""
    return name.encode().lower().decode()
