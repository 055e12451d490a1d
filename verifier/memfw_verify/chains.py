"""The heads of every memory's chains, packed so that a million entries fit in memory."""

import marshal
from operator import itemgetter
from typing import NamedTuple

from .encoding import Object


class Head(NamedTuple):
    """Where a chain stands: what its next entry must name, and the state it starts from."""

    position: int
    previous: str | None
    state: Object


EMPTY = Head(0, None, {})


class Chains:
    """One chain for each memory, at its place in `rows`. A state holds exactly `fields`."""

    def __init__(self, rows: dict[str, int], *fields: str) -> None:
        self._rows, self._fields, self._values = rows, fields, itemgetter(*fields)
        # One flat string of bytes takes a third of the room of the objects in it.
        self._packed: list[bytes | None] = []

    def __getitem__(self, memory: str) -> Head:
        row = self._rows.get(memory)
        packed = None if row is None or row >= len(self._packed) else self._packed[row]
        if packed is None:
            return EMPTY
        position, previous, values = marshal.loads(packed)
        return Head(position, previous.hex(), dict(zip(self._fields, values, strict=True)))

    def advance(self, memory: str, position: int, entry_hash: bytes, state: Object) -> None:
        row = self._rows.setdefault(memory, len(self._rows))
        while len(self._packed) <= row:
            self._packed.append(None)
        self._packed[row] = marshal.dumps((position + 1, entry_hash, self._values(state)))


class Memories:
    """What the ledger says of each memory."""

    def __init__(self) -> None:
        rows = self.rows = dict[str, int]()  # each id's place in the order written
        self.provenance = Chains(rows, "content", "embedding", "trust", "weight", "sum", "life")
        self.epistemic = Chains(rows, "screen", "verdict", "cluster", "held", "review", "label")
        self.exemplars: dict[str, str | None] = {}  # the last review's commitment
        self.successors: dict[str, str] = {}  # of the memories that stand superseded
        self.of_format_1 = 0  # they are the first rows, since a log never goes back

    def label(self, memory: str) -> str | None:
        return self.epistemic[memory].state.get("label")

    def erased(self, memory: str) -> bool:
        return self.provenance[memory].state.get("life") == "erased"
