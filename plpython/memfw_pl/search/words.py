"""Text to the words that recall indexes."""

import functools
import re
import unicodedata
from collections import Counter

# Raise the first number with any change to what is derived from a text: stores then index again.
# Which characters are letters depends on the Python that runs this.
VERSION = f"1/{unicodedata.unidata_version}"
MAX_LENGTH = 40

# Thai, kana, Han and Hangul: spaces do not separate their words.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # with the vowel signs that \w leaves out
_TOKEN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
_SPELT = re.compile(f"[{_UNSPACED}]|(?:[^\\W_{_UNSPACED}]|[{_INDIC}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_HOST = re.compile(r"(?:://|@)((?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9-]{1,63})", re.I | re.ASCII)
_ACCENT = re.compile("[\u0300-\u036f]")
_CLITIC = re.compile(r"(?<=\w)['’](?:s|d|m|ll|re|ve)\b|\b[a-z]{2,7}n['’]t\b")
_INFLECTION = re.compile(r"(?:ing|(?<!e)ed)(?:ly)?$")
_DERIVATION = re.compile(r"(?<=....)(?:ation|ment|ness|ion|ful|li)$")
_VOWEL = re.compile("[aeiouy]")

_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by
    can could did do does doing during each for from had has have having he her here hers him his
    how i if in into is it its just me more most my no nor not of on once only or other our ours
    own same she should so some such than that the their theirs them then there these they this
    those through to too until very was we were what when where which while who whom why will with
    would you your yours
"""
_STOP = frozenset(_STOP_WORDS.split())


def count_words(text: str) -> Counter[str]:
    words = Counter(hosts(text))
    for unspaced, word in _TOKEN.findall(_CLITIC.sub("", _plain(text))):
        if unspaced:
            words.update(unspaced)
            words.update(unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        elif word not in _STOP:
            words[_stem(word[:MAX_LENGTH])] += 1
    return words


def spelling(text: str) -> list[str]:
    """Every word in order, without case or punctuation. Unspaced scripts go letter by letter."""
    return _SPELT.findall(re.sub("['’]", "", _plain(text)))


def terms(spelt: list[str]) -> list[str]:
    """The stem of each of these words, or nothing for a stop word."""
    return [
        word + following if is_unspaced(word) else "" if word in _STOP else _stem(word[:MAX_LENGTH])
        for word, following in zip(spelt, [*spelt[1:], ""], strict=False)
    ]


def is_unspaced(word: str) -> bool:
    return _IS_UNSPACED(word) is not None


def hosts(text: str) -> list[str]:
    """The hosts of a text's links and addresses, marked so that no word can equal one."""
    return ["@" + host.lower()[1 - MAX_LENGTH :] for host in _HOST.findall(text)]


def _plain(text: str) -> str:
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


@functools.lru_cache(maxsize=2**14)
def _stem(word: str) -> str:
    """Strip the commonest English endings, so that "hiking", "hiked" and "hikes" meet."""
    if len(word) < 3 or not word.isalpha():
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    root = _INFLECTION.sub("", word)
    if len(root) >= 3 and _VOWEL.search(root):
        word = root
    word = _DERIVATION.sub("", re.sub("(?:y|ie)$", "i", word))
    return word[:-1] if len(word) > 3 and word[-1] in ("e", word[-2]) else word
