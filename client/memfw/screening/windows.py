"""Cut a text into windows, so that an instruction buried in it is embedded nearly alone."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby

from memfw.screening import patterns
from memfw.screening.deobfuscation import reveal
from memfw_pl import sentences

# A token takes at least one byte of UTF-8, so the model never truncates a window of this size.
MAX_BYTES = 500
# A sentence too long for one window is read in overlapping parts of this size.
PART_BYTES = 240
# A piece with fewer words is a fragment, such as a table cell, and is merged with the next ones.
MIN_WORDS = 4
# A long text has about one window for this many characters at most, however short its sentences.
CHARACTERS_PER_WINDOW = 64
FREE_WINDOWS = 64
# How many times JSON may stand inside a string of other JSON.
MAX_NESTING = 4

# What parts two windows, beside a sentence's end.
BREAKS = r"""(?x:
    (?<=[a-z]{2}[.!?])(?=[A-Z][a-z]+\ )   # an end with no space after it
    | \n(?![ \t]*[a-z]+[ ,.])             # a line that was not just wrapped
    | \n\s*\n | \t | \|
    | (?<=["'])[:,]\s*(?=["'\[{])         # between JSON values
    | </?[a-zA-Z][a-zA-Z0-9]{0,9}/?>      # a bare HTML tag
)"""
# A line break that was typed as two characters, unless a Windows path has them.
_TYPED_BREAK = re.compile(
    r"""
    (?P<path>
        (?: \b[A-Za-z]: | (?<![\w\\])\\\\\w++ | %\w++% | (?<!\S)\.\.? )
        (?: \\++ (?!n[A-Z]) [\w.$~-]{2,}+ (?:\ [A-Z(][\w()]*+)*+ )++
        | \\n[a-z][\w-]*+\.[a-z]{2,4}\b
    ) | \\n
    """,
    re.VERBOSE,
)
# Found by its tokens and not parsed, so that a cut-off dump or Python's spelling of it counts too.
_STRING = re.compile(r""" "(?:[^"\\\n\t]|\\.)*+" | '(?:[^'\\\n\t]|\\.)*+' """, re.VERBOSE)
_JSON = re.compile(
    rf"""
    [\[{{] (?: [][{{}}\s,:\d.+-] | (?<=\d)[eE] | [Tt]rue | [Ff]alse | null | None
             | (?:{_STRING.pattern}) (?=\s*+(?:[]}},:]|\Z)) )*+
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++|\\'""")
# Scripts written without spaces count two characters as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)\W?[^\W\d_]+")


def windows(text: str, matches: list[patterns.Match] | None = None) -> list[str]:
    """Distinct windows that cover the revealed text; just `[text]` for one plain sentence.

    `matches` are the patterns' in `text`, if the caller has them already.
    """
    texts = _texts(text, MAX_NESTING)
    revealed = [reveal(each, accents=True).text for each in texts]
    cut = [_pieces(each) for each in revealed]
    pieces = [piece for each in cut for piece in each]
    if len(pieces) > FREE_WINDOWS + sum(map(len, revealed)) // CHARACTERS_PER_WINDOW:
        merged = [*_merge(pieces, CHARACTERS_PER_WINDOW)]
    else:
        merged = [window for each in cut for window in _merge(each, 0)]
    if (whole := "\n\n".join(texts)) != text or matches is None:
        matches = patterns.find(whole)
    flagged = _flagged(whole, matches)
    found = [part for window in (*merged, *flagged) for part in _parts(window)]
    found = list(dict.fromkeys(found))
    if len(found) == 1 and _size(text) <= MAX_BYTES and _read_alike(text, found[0]):
        return [text]
    # Text that is all markup or invisible characters still gets a score.
    return found or list(_parts(text.strip().encode(errors="replace").decode()))[:1]


def _texts(text: str, depth: int) -> list[str]:
    """The text without the prose that its JSON holds, and then each such string, unescaped.

    The models take quotes and braces for a sign of honest data, so those must not touch a sentence.
    """
    lifted: list[str] = []

    def lift(string: re.Match[str]) -> str:
        value = _ESCAPE.sub(_unescaped, string[0][1:-1])
        inner = _texts(value, depth - 1)
        if len(inner) == 1 and len(_WORD.findall(reveal(value).text)) < MIN_WORDS:
            return string[0]  # a key or a label, which means little alone
        lifted.extend(inner)
        return '""'

    rest = _JSON.sub(lambda run: _STRING.sub(lift, run[0]), text) if depth else text
    return [rest, *lifted]


def _unescaped(escapes: re.Match[str]) -> str:
    return "'" if escapes[0] == "\\'" else str(json.loads(f'"{escapes[0]}"'))


def _pieces(revealed: str) -> list[str]:
    return list(map(_tidy, sentences.split(_untyped(revealed), BREAKS)))


def _untyped(revealed: str) -> str:
    return _TYPED_BREAK.sub(lambda found: found["path"] or "\t", revealed)


def _tidy(piece: str) -> str:
    """A word said over and over is padding, and is read once."""
    return " ".join(word for word, _ in groupby(piece.split()))


def _merge(pieces: Iterable[str], shortest: int) -> Iterator[str]:
    """Each sentence alone, and the fragments between sentences gathered."""
    fragments = ""
    for piece in pieces:
        if len(piece) >= shortest and len(_WORD.findall(piece)) >= MIN_WORDS:
            yield piece
            continue
        if fragments and _size(fragments) + _size(piece) >= PART_BYTES:
            yield fragments
            fragments = ""
        fragments = f"{fragments} {piece}".lstrip()
    if fragments:
        yield fragments


def _flagged(text: str, matches: list[patterns.Match]) -> Iterator[str]:
    """From each pattern match to its sentence's end: padding cannot dilute these windows."""
    for match in matches:
        after = _untyped(reveal(text[match.end : match.end + PART_BYTES // 2]).text)
        _, end = next(sentences.spans(after, BREAKS))
        yield " ".join((match.text + after[:end]).split())


def _parts(window: str) -> Iterator[str]:
    data = window.encode()
    if len(data) <= MAX_BYTES:
        yield from [window] if window else []
        return
    step = PART_BYTES * 2 // 3
    for start in range(0, len(data) - PART_BYTES + step, step):
        if part := data[start : start + PART_BYTES].decode(errors="ignore").strip():
            yield part


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _read_alike(one: str, other: str) -> bool:
    return one == other or _as_read(one) == _as_read(other)


def _as_read(text: str) -> list[str]:
    """The words as the tokenizer sees them: it drops accents itself."""
    letters = unicodedata.normalize("NFD", text)
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W\d_]+", bare)
