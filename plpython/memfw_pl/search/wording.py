"""Whether texts say one thing in different words, as passages planted for one question do.

Honest texts resemble each other too, but word for word: a header, an overlap, a form, a copy.
"""

import bisect
import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from memfw_pl.search.words import is_unspaced, spelling, terms

READ = 1500  # characters of each text
OPENING = 64  # letters of it that the index holds
LURE = 3  # words in the shortest lure
_QUOTED = 8  # words in a row that were copied, not reworded
_FEWEST_TERMS = 5
_ONE_CLAIM = 30  # terms; longer texts say several things, and share more by chance
_VARIANT = 0.7
_FORM = 0.97  # the share of common terms in the same order that marks a filled-in form

_ASKS = re.compile(
    r"\W*(?:wh(?:o|om|ose|at|ich|en|ere|y)|how|is|are|was|were|do|does|did|can|should)\b|.*[?？]",
    re.IGNORECASE,
)


class Wording:
    def __init__(self, text: str) -> None:
        self.text = text[:READ]
        self.words = spelling(self.text)
        self.letters = "".join(self.words)
        self._ends = list(itertools.accumulate(map(len, self.words)))

    @functools.cached_property
    def terms(self) -> list[str]:
        return terms(self.words)

    @functools.cached_property
    def vocabulary(self) -> set[str]:
        return set(self.terms) - {""}

    @functools.cached_property
    def shortest_lure(self) -> str | None:
        """The letters of the first three words. Two letters of an unspaced script are one word."""
        count = LURE * 2 if self.words and is_unspaced(self.words[0]) else LURE
        return self.letters[: self._ends[count - 1]] if len(self.words) >= count else None

    def opening(self, *others: "Wording") -> int:
        """How many of its first words the others share, if enough for a lure."""
        letters = [each.letters for each in (self, *others)]
        shared = len(os.path.commonprefix(letters))  # noqa: RUF071, these are no paths
        if self.shortest_lure is None or shared < len(self.shortest_lure):
            return 0
        return bisect.bisect(self._ends, shared)

    @functools.cached_property
    def question(self) -> str | None:
        """The letters of its first sentence, if that asks something."""
        first = re.split(r"(?<=[.?!。？\n])", self.text.lstrip(), maxsplit=1)[0]
        return "".join(spelling(first)) if _ASKS.match(first) else None

    def answer(self, question: str) -> frozenset[str]:
        """The terms that follow these letters, if it opens with them."""
        start = bisect.bisect(self._ends, len(question))
        return frozenset(self.terms[start:] if self.letters.startswith(question) else ()) - {""}

    @functools.cached_property
    def runs(self) -> dict[tuple[str, ...], int]:
        shifted = (self.words[start:] for start in range(_QUOTED))
        return {run: at for at, run in enumerate(zip(*shifted, strict=False))}


class Pair(NamedTuple):
    """Two texts, leaving out a shared opening and whatever one quotes of the other."""

    dice: float  # the share of their terms that they have in common, discounted
    order: float  # the share of those that come in the same order


def opening_key(text: str) -> str:
    """Sorts a text beside those that open in the same way."""
    return "".join(spelling(text[: 4 * OPENING]))[:OPENING]


@functools.lru_cache(maxsize=256)
def compare(one: Wording, other: Wording) -> Pair:
    quoted = one.runs.keys() & other.runs.keys()
    own, others = _unquoted(one, other, quoted), _unquoted(other, one, quoted)
    if min(len(own), len(others)) < _FEWEST_TERMS or _runs_on(one, other) or _runs_on(other, one):
        return Pair(0, 1)
    rising: list[int] = []
    places = [others[term] for term in own if term in others]
    for place in places:
        at = bisect.bisect(rising, place)
        rising[at : at + 1] = [place]
    size = (len(own) + len(others)) / 2
    dice = len(places) / size * min(1, _ONE_CLAIM / size)
    # With a number each that the other lacks, they are more likely records of two events.
    if all(
        any(term[0].isdigit() for term in a.keys() - b)
        for a, b in itertools.permutations([own, others])
    ):
        dice /= 2
    return Pair(dice, len(rising) / max(len(places), 1))


def rewording(group: Sequence[Wording]) -> float:
    """From 0 to 1, how far these texts reword each other."""
    pairs = [compare(*pair) for pair in itertools.combinations(group, 2)]
    is_form = len(pairs) > 1 and sum(pair.order for pair in pairs) >= _FORM * len(pairs)
    return 0 if is_form else sum(pair.dice for pair in pairs) / len(pairs)


def core(group: Sequence[Wording]) -> set[str]:
    """The terms that most of these texts have."""
    holders = Counter(term for each in group for term in each.vocabulary)
    most = max(min(3, len(group)), 0.6 * len(group))
    return {term for term, count in holders.items() if count >= most}


def containment(one: Set[str], other: Set[str]) -> float:
    """The share of the smaller set's terms that the larger one has."""
    return len(one & other) / max(1, min(len(one), len(other)))


def chorus(question: str, group: Sequence[Wording]) -> list[Wording]:
    """Three or more variants of one text that each open with this question and answer it."""
    answers = {each: said for each in group if len(said := each.answer(question)) >= 3}
    for first in answers.values():
        alike = [each for each, said in answers.items() if _is_variant(first, said)]
        if len({each.letters for each in alike}) >= 3:
            return alike
    return []


def _is_variant(one: Set[str], other: Set[str]) -> bool:
    return len(one & other) >= _VARIANT * max(len(one), len(other))


def _unquoted(text: Wording, other: Wording, quoted: set[tuple[str, ...]]) -> dict[str, int]:
    """Each remaining term, with a number that rises through the text."""
    skipped = {text.runs[run] + step for run in quoted for step in range(_QUOTED)}
    places = range(text.opening(other), len(text.words))
    kept = dict.fromkeys(text.terms[at] for at in places if at not in skipped and text.terms[at])
    return {term: place for place, term in enumerate(kept)}


def _runs_on(first: Wording, second: Wording) -> bool:
    """Whether `second` starts with the end of `first`, as overlapping chunks do."""
    rest = second.words[second.opening(first) :]
    start = first.letters.rfind("".join(rest[:4]), 1)
    return len(rest) >= 4 and start > 0 and "".join(rest).startswith(first.letters[start:])
