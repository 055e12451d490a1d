"""The heads of every memory's chains, packed so that a million entries fit in memory."""

import marshal
from array import array
from hashlib import sha256
from typing import NamedTuple

from .encoding import Object
from .shapes import hex64


class Head(NamedTuple):
    """Where a chain stands: what its next entry must name, and the state it starts from."""

    position: int
    previous: str | None
    state: Object


EMPTY = Head(0, None, {})
MARK_BYTES = 40


def mark_of(entry_hash: bytes, signature: str) -> bytes:
    """A signature that is not hex fails its own check."""
    return (entry_hash + sha256(bytes.fromhex(signature) if hex64(signature) else b"").digest())[
        :MARK_BYTES
    ]


class Chains:
    """One chain for each memory, at its place in `rows`. A state may lack a field."""

    def __init__(self, rows: dict[str, int], *fields: str) -> None:
        self._rows, self._fields = rows, fields
        # One flat string of bytes takes a third of the room of the objects in it.
        self._packed: list[bytes | None] = []

    def __getitem__(self, memory: str) -> Head:
        if (packed := self._find(memory)) is None:
            return EMPTY
        position, mark, values = marshal.loads(packed)
        state = {
            n: value for n, value in zip(self._fields, values, strict=True) if value is not ...
        }
        return Head(position, mark[:32].hex(), state)

    def mark(self, memory: str) -> bytes:
        """What the head map holds of this chain."""
        packed = self._find(memory)
        return bytes(marshal.loads(packed)[1] if packed else MARK_BYTES)

    def _find(self, memory: str) -> bytes | None:
        row = self._rows.get(memory)
        return None if row is None or row >= len(self._packed) else self._packed[row]

    def advance(self, memory: str, position: int, mark: bytes, state: Object) -> None:
        row = self._rows.setdefault(memory, len(self._rows))
        while len(self._packed) <= row:
            self._packed.append(None)
        values = [state.get(name, ...) for name in self._fields]
        self._packed[row] = marshal.dumps((position + 1, mark, values))


class Memories:
    """What the ledger says of each memory."""

    def __init__(self) -> None:
        rows = self.rows = dict[str, int]()  # each id's place in the order written
        self.provenance = Chains(
            rows, "content", "embedding", "trust", "weight", "sum", "life", "line"
        )
        self.epistemic = Chains(
            rows,
            "screen",
            "verdict",
            "cluster",
            "held",
            "review",
            "label",
            "passages",
            "gives_way_to",
        )
        self.exemplars: dict[str, str | None] = {}  # the last review's commitment
        self.reviewed: dict[str, int] = {}  # the last review's index
        self.parents: dict[int, array[int]] = {}  # by row, and as rows
        self.successors: dict[str, str] = {}  # of the memories that stand superseded
        # How many were written before each format. They come first, since a log never goes back.
        self.before_format = {2: 0, 3: 0}

    def label(self, memory: str) -> str | None:
        return self.epistemic[memory].state.get("label")

    def erased(self, memory: str) -> bool:
        return self.provenance[memory].state.get("life") == "erased"
