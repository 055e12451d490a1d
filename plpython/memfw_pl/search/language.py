"""Which language a query is in, as far as its script, stop words and accents tell."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from memfw_pl.search.words import script_of

ENGLISH, OTHER = "english", "other"

_FOREIGN = (
    *("danish", "dutch", "finnish", "french", "german", "hungarian"),
    *("italian", "norwegian", "portuguese", "spanish", "swedish", "turkish"),
)
STOP_LISTS = (ENGLISH, *_FOREIGN)
# A word gives the names of the stop lists that have it.
StopLists = Callable[[str], Sequence[str]]

_SAMPLE = 300  # characters
_WORD = re.compile(r"[^\W\d_]+")


def language_of(query: str, lists_of: StopLists) -> str | None:
    """The name of the stop list that fits it, or else OTHER. None for a few plain keywords."""
    words = _WORD.findall(query[:_SAMPLE].lower())
    latin = [word for word in words if script_of(word) == "LATIN"]
    stops = Counter(name for word in latin for name in lists_of(word))
    # A question in another script often names things in Latin letters, so those count for less.
    if 3 * len("".join(words)) > 4 * len("".join(latin)) and stops[ENGLISH] < 2:
        return OTHER
    rival = max(_FOREIGN, key=stops.__getitem__)
    # One sign is not enough: "son" and "café" are English too.
    if stops[rival] + sum(not word.isascii() for word in latin) > max(stops[ENGLISH], 1):
        return rival if stops[rival] > 1 else OTHER
    return ENGLISH if stops[ENGLISH] else None


def without_stop_words(query: str, language: str | None, lists_of: StopLists) -> str:
    """The index holds those of other languages, since "die" and "war" may be English."""
    if language not in _FOREIGN:
        return query
    return _WORD.sub(lambda word: " " if language in lists_of(word[0].lower()) else word[0], query)
