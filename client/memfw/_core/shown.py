"""A memory's text as a model may read it: without its held passages and its secrets."""

from bisect import bisect_right
from collections.abc import Sequence

from memfw._core import masking

HELD = "[held for review]"
GAP = "[…]"
MARKERS = (HELD, GAP, "[masked: ")  # how each starts


class Shown:
    def __init__(self, text: str, held: Sequence[Sequence[int]] = ()) -> None:
        self.text = text
        # Secrets are found in the whole, since a cut could leave half of one that looks like none.
        secrets = [(start, end, f"[masked: {kind}]") for start, end, kind in masking.spans(text)]
        self._hidden: list[tuple[int, int, str]] = []
        for start, end, marker in sorted([*secrets, *((a, b, HELD) for a, b in held)]):
            if self._hidden and start < self._hidden[-1][1]:
                start, before, marker = self._hidden.pop()
                end = max(end, before)
            self._hidden.append((start, end, marker))

    def part(self, start: int = 0, end: int | None = None, keep_lines: bool = False) -> str:
        """With `keep_lines`, each line keeps its number."""
        end, parts = len(self.text) if end is None else end, list[str]()
        first = bisect_right(self._hidden, start, key=lambda each: each[1])
        for low, high, marker in self._hidden[first:]:
            if low >= end:
                break
            parts += self.text[start:low], marker
            parts += "\n" * self.text.count("\n", low, high) if keep_lines else ""
            start = high
        return "".join(parts) + self.text[start:end]
