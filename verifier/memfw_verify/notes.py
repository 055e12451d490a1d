"""Checks an export's note lines against the commitments in its entries."""

from collections.abc import Iterable, Iterator

from .chains import Memories
from .crypto import opens
from .encoding import Object
from .report import PARTIAL, Problem, Report
from .shapes import string


class Notes:
    """The notes that still await their line, by entry."""

    def __init__(self) -> None:
        # A commitment's 32 bytes and then the memory's id, joined to save room.
        self._packed: list[bytes | None] = []

    def append(self, commitment: str | None, memory: str | None) -> None:
        packed = bytes.fromhex(commitment) + (memory or "").encode() if commitment else None
        self._packed.append(packed)

    def check(
        self, lines: Iterable[Object], memories: Memories, allow_partial: bool, report: Report
    ) -> Iterator[tuple[int, str]]:
        """Yields each sound text with its entry's index, and reports the other lines."""
        for line in lines:
            index, text = line["index"], line["text"]
            commitment, memory = self._take(index)
            if commitment is None:
                detail = "the entry has no note, or an earlier line had it"
            elif memory and memories.erased(memory):
                detail = "the note of an erased memory remains"
            elif text is None:
                if allow_partial:
                    continue
                detail = f"the note is withheld: {PARTIAL}"
            elif string(text) and opens(commitment, "note", line["salt"], text):
                yield index, text
                continue
            else:
                detail = "the note does not open its commitment"
            report.add(Problem("note_mismatch", index, memory, detail))

        for index in range(len(self._packed)):
            commitment, memory = self._take(index)
            if commitment and not (memory and memories.erased(memory)):
                report.add(Problem("note_mismatch", index, memory, "the note has no line"))

    def _take(self, index: int) -> tuple[str | None, str | None]:
        packed = self._packed[index] if 0 <= index < len(self._packed) else None
        if packed is None:
            return None, None
        self._packed[index] = None
        return packed[:32].hex(), packed[32:].decode() or None
