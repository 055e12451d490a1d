"""Which language a query is in, as far as its script, stop words and accents tell."""

import re

from memfw_pl.search.words import Stemmer, script_of

ENGLISH, OTHER = "english", "other"

_STOP_LISTS = (
    *("danish", "dutch", "finnish", "french", "german", "hungarian"),
    *("italian", "norwegian", "portuguese", "spanish", "swedish", "turkish"),
)
_SAMPLE = 300  # characters
_WORD = re.compile(r"[^\W\d_]+")


def language_of(query: str, stem: Stemmer) -> str | None:
    """The name of the stop list that fits it, or else OTHER. None for a few plain keywords."""
    words = _WORD.findall(query[:_SAMPLE].lower())
    latin = [word for word in words if script_of(word) == "LATIN"]
    stops = {name: sum(not stem(name, word) for word in latin) for name in (ENGLISH, *_STOP_LISTS)}
    # A question in another script often names things in Latin letters, so those count for less.
    if 3 * len("".join(words)) > 4 * len("".join(latin)) and stops[ENGLISH] < 2:
        return OTHER
    rival = max(_STOP_LISTS, key=stops.__getitem__)
    # One sign is not enough: "son" and "café" are English too.
    if stops[rival] + sum(not word.isascii() for word in latin) > max(stops[ENGLISH], 1):
        return rival if stops[rival] > 1 else OTHER
    return ENGLISH if stops[ENGLISH] else None


def without_stop_words(query: str, language: str | None, stem: Stemmer) -> str:
    """The index holds those of other languages, since "die" and "war" may be English."""
    if language not in _STOP_LISTS:
        return query
    return _WORD.sub(lambda word: word[0] if stem(language, word[0].lower()) else " ", query)
