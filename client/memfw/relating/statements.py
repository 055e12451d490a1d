"""Which sentences of two texts the model reads together. The work is bounded for any texts."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memfw.models.embedders import minilm
from memfw_pl import sentences

NOTE = 160  # characters of a text that is read whole, if it has no more than two sentences
SHORTEST, LONGEST = 24, 400  # characters: "Scratch that." or "Bye!" is read with its neighbour
EMBEDDED = 12  # statements of each text
READ = 3  # pairs of statements
UNRELATED = 0.3  # a cosine

_SPEAKER = re.compile(r"[^\W\d_][\w.'-]{0,24}(?: [A-Z][\w.'-]{0,24})?: ")
_PART = re.compile(rf"\S.{{0,{LONGEST}}}(?<!\s)(?!\S)|\S{{1,{LONGEST}}}", re.DOTALL)
# The stem of a word, or two characters of a script without spaces.
_STEM = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|\b\w{1,5}")


class Statement(NamedTuple):
    speaker: str  # as in "Ana: ", or empty
    words: str
    span: tuple[int, int]

    @property
    def text(self) -> str:
        return self.speaker + self.words


def closest(earlier: str, later: str) -> list[tuple[Statement, Statement]]:
    """The pairs that are likeliest to speak of one thing. What both texts say is left out."""
    old, new = statements(earlier), statements(later)
    shared = {each.text for each in old} & {each.text for each in new}
    old, new = ([each for each in side if each.text not in shared] for side in (old, new))
    if not old or not new:
        return []
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    old, new = _nearest_in_words(old, new), _nearest_in_words(new, old)
    rows, columns = (minilm().embed([each.words for each in side]) for side in (old, new))
    cosines = (rows @ columns.T).ravel()
    best = np.argsort(-cosines, kind="stable")[:READ].tolist()
    return [(old[at // len(new)], new[at % len(new)]) for at in best if cosines[at] >= UNRELATED]


@functools.lru_cache(maxsize=16)
def statements(text: str) -> Sequence[Statement]:
    """Each once. A speaker's name goes with every sentence up to the next line that has one."""
    found: dict[str, Statement] = {}
    speaker = ""
    for start, end in _spans(text):
        if text[start - 1 : start] in ("", "\n") and (named := _SPEAKER.match(text, start, end)):
            speaker, start = named[0], named.end()
        statement = Statement(speaker, text[start:end], (start, end))
        found.setdefault(statement.text, statement)
    return tuple(found.values())


def _spans(text: str) -> list[tuple[int, int]]:
    parts = [part.span() for each in sentences.spans(text) for part in _PART.finditer(text, *each)]
    if 0 < len(parts) <= 2 and parts[-1][1] - parts[0][0] <= NOTE:
        parts = [(parts[0][0], parts[-1][1])]
    joined: list[tuple[int, int]] = []
    for at, (start, end) in enumerate(parts, 1):
        if joined and start - joined[-1][1] <= SHORTEST:
            closes = at == len(parts) and _is_short(text, start, end)
            if closes or _is_short(text, *joined[-1]):
                start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _is_short(text: str, start: int, end: int) -> bool:
    named = _SPEAKER.match(text, start, end)
    return end - (named.end() if named else start) < SHORTEST


def _nearest_in_words(ours: Sequence[Statement], theirs: Sequence[Statement]) -> list[Statement]:
    """Those with the most words that the other text has too. A rare word counts for more."""
    if len(ours) <= EMBEDDED:
        return list(ours)
    wanted = Counter(stem for each in theirs for stem in _stems(each))
    shared = [sorted(_stems(each) & wanted.keys()) for each in ours]
    counts = Counter(stem for stems in shared for stem in stems)
    merits = [sum(len(stem) / (counts[stem] * wanted[stem]) for stem in each) for each in shared]
    return [ours[at] for at in sorted(range(len(ours)), key=lambda at: -merits[at])[:EMBEDDED]]


def _stems(statement: Statement) -> set[str]:
    return set(_STEM.findall(statement.words.casefold()))
