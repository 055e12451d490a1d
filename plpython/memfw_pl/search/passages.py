"""A long memory's passages: each is embedded by itself, and the best ones go into a prompt."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from memfw_pl import sentences

MAX_BYTES = 1000  # as much as the embedder reads whole
# A paragraph ends its passage once that is this long, so that its topic is not diluted.
MIN_BYTES = 200
_BY_WORDS = 0.2  # what holding all of a query's words adds to a passage's cosine

# As much of a sentence as is sure to fit: 250 characters are at most MAX_BYTES.
_PIECE = re.compile(r".{1,250}\Z|.{1,249}\s|.{1,250}", re.DOTALL)

Span = tuple[int, int]  # a start and an end, in characters
Held = Sequence[Sequence[int]]


def passages(text: str) -> list[str]:
    if _is_short(text):
        return [text]
    return [text[start:end].strip() for start, end in pairwise([*_cuts(text)[0], len(text)])]


def excerpts(text: str, held: Held) -> list[tuple[Span, float]]:
    """The passages in whole sentences, less what is `held`.

    Each comes with its place among the embedded ones, from 0 to 1.
    """
    if _is_short(text) and not held:
        return [((0, len(text)), 0.5)]
    cuts, starts = ([0], [0]) if _is_short(text) else _cuts(text)
    opening = (starts[bisect_right(starts, cut) - 1] for cut in cuts)
    edges = [
        start if cut - start < MAX_BYTES else cut for start, cut in zip(opening, cuts, strict=True)
    ]
    return [
        (span, (part + 0.5) / len(cuts))
        for part, passage in enumerate(pairwise([*edges, len(text)]))
        for span in _without(text, passage, held)
    ]


def order(text: str, held: Held, cosines: Sequence[float], stems: Sequence[str]) -> list[int]:
    """The places of its `excerpts`, from the one that answers a query best."""
    found = excerpts(text, held)
    # A stem is the start of its words, but for the i of "citi". This costs far less than stemming.
    starts = "|".join(re.escape(stem.removesuffix("i") or stem) for stem in stems)
    asked = re.compile(f"(?<![a-z0-9])(?:{starts or '(?!)'})")
    words = [set(asked.findall(text[start:end].lower())) for (start, end), _ in found]
    holders = Counter(word for each in words for word in each)
    rarity = {word: math.log((len(found) + 1) / count) for word, count in holders.items()}
    most = max(len(stems), 1) * math.log(len(found) + 1)

    def score(at: int) -> tuple[float, int]:
        (start, end), place = found[at]
        cosine = cosines[int(place * len(cosines))] if cosines else 0
        return cosine + _BY_WORDS * math.sqrt(sum(rarity[w] for w in words[at]) / most), end - start

    return sorted(range(len(found)), key=score, reverse=True)


def best_first(text: str, held: Held, places: Sequence[int] = ()) -> tuple[Span, ...]:
    """Every excerpt, with those at `places` first. No order can show what was not signed."""
    spans = dict(enumerate(span for span, _ in excerpts(text, held)))
    return tuple(spans[at] for at in dict.fromkeys([*places, *spans]) if at in spans)


def _is_short(text: str) -> bool:
    return len(text.encode()) <= MAX_BYTES


def _cuts(text: str) -> tuple[list[int], list[int]]:
    """Where the passages start, and where the sentences do."""
    starts = [start for start, _ in sentences.spans(text)]
    cuts, size = [0], 0
    for piece in (p for at in pairwise([*starts, len(text)]) for p in _PIECE.finditer(text, *at)):
        more, so_far = len(piece[0].encode()), text[cuts[-1] : piece.start()]
        paragraph_ended = size >= MIN_BYTES and so_far.rstrip(" \t").endswith(("\n\n", "\n\r\n"))
        if paragraph_ended or size + more > MAX_BYTES:
            cuts.append(piece.start())
            size = 0
        size += more
    kept = [start for start, end in pairwise([*cuts, len(text)]) if text[start:end].strip()]
    return kept, starts


def _without(text: str, passage: Span, held: Held) -> Iterator[Span]:
    start, end = passage
    for low, high in [*(each for each in held if each[0] < end and each[1] > start), (end, end)]:
        if words := (stretch := text[start:low]).strip():
            first = low - len(stretch.lstrip())
            yield first, first + len(words)
        start = high
