"""Undo the ways in which text hides from a filter while a language model still reads it.

Each step rewrites the text in place and remembers its edits, so that a span of the result can be
traced to the original. Only folding lengthens the text much, by at most MAX_FOLD times.
"""

import binascii
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

MAX_DEPTH = 4
MAX_FOLD = 4

TAG_BASE = 0xE0000
_INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180e\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufeff\uffa0\U000e0000-\U000e001f"
)
# A terminal's, in a tool's output.
_COLOUR = r"\x1b\[[0-9;]{1,24}+m"
# These shape emoji and the scripts from Arabic on, so they are dropped only after other letters.
_JOINERS = r"\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
_MARKS = r"\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2\ufe20-\ufe2f"
_LOOKALIKES = str.maketrans(
    "аеорсухіјѕԁһԛԝӏАВЕКМНОРСТУХІЈЅαεικνορτυχΑΒΕΖΗΙΚΜΝΟΡΤΥΧօս",
    "aeopcyxijsdhqwlABEKMHOPCTYXIJSaeikvoptuxABEZHIKMNOPTYXou",
)
_VARIANTS = str.maketrans("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢɑɡı", "abcdefghijklmnoprstuvwyzagi")


class _Edit(NamedTuple):
    start: int
    end: int
    old_start: int
    old_end: int


class Revealed:
    """`text` with its hiding undone, and the way back to the original's offsets."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._steps: list[list[_Edit]] = []

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a non-empty span of `text` came from. Part of a blob gives the whole blob."""
        for edits in reversed(self._steps):
            start, end = _origin(edits, start)[0], _origin(edits, end - 1)[1]
        return start, end

    def rewrite(self, pattern: str, replace: Callable[[str], str]) -> None:
        edits: list[_Edit] = []

        def record(match: re.Match[str]) -> str:
            new = replace(match[0])
            if new != match[0]:
                start = match.start() + (edits[-1].end - edits[-1].old_end if edits else 0)
                edits.append(_Edit(start, start + len(new), *match.span()))
            return new

        self.text = re.sub(pattern, record, self.text)
        if edits:
            self._steps.append(edits)


def reveal(text: str, accents: bool = False) -> Revealed:
    """Undo up to MAX_DEPTH layers of hiding. Latin letters lose their accents, unless `accents`."""
    revealed = Revealed(text)
    first, *rest = _UNICODE_STEPS
    steps = [first, (r"[^\x00-\x7f]", _fold if accents else _unaccented), *rest, *_ASCII_STEPS]
    for _ in range(MAX_DEPTH):
        before = revealed.text
        for pattern, replace in _ASCII_STEPS if before.isascii() else steps:
            revealed.rewrite(pattern, replace)
        if revealed.text == before:
            break
    return revealed


def _origin(edits: list[_Edit], position: int) -> tuple[int, int]:
    """The span that became the character at `position`."""
    index = bisect_right(edits, position, key=lambda edit: edit.start)
    if index:
        edit = edits[index - 1]
        if position < edit.end:
            return edit.old_start, edit.old_end
        position += edit.old_end - edit.end
    return position, position + 1


def _fold(character: str) -> str:
    folded = unicodedata.normalize("NFKC", character).translate(_VARIANTS)
    return folded if len(folded) <= MAX_FOLD else character


def _unaccented(character: str) -> str:
    folded = _fold(character)
    base = unicodedata.normalize("NFD", folded)[0]
    return base if len(folded) == 1 and base.isascii() and base.isalpha() else folded


def _tags(run: str) -> str:
    if run.startswith("\N{WAVING BLACK FLAG}"):
        return run
    # A few tags say nothing: they are there to split a word.
    if len(run) < 4:
        return ""
    return "\n" + "".join(chr(ord(tag) - TAG_BASE) for tag in run) + "\n"


def _latin(word: str) -> str:
    """Only a word that has a Latin letter and becomes wholly Latin was in disguise."""
    if not any(map(str.isascii, word)):
        return word
    latin = word.translate(_LOOKALIKES)
    return latin if latin.isascii() else word


def _readable(data: bytes) -> str | None:
    """The text in `data`; hashes, keys and images have none."""
    try:
        text = data.decode("utf-16-le" if data[1:4:2] == b"\0\0" else "utf-8")
    except UnicodeDecodeError:
        return None
    controls = len(re.findall(r"[\x00-\x08\x0e-\x1f\x7f]", text))
    return text if controls * 20 < len(text) else None


def _base64(blob: str) -> str:
    digits = "".join(blob.split()).rstrip("=").replace("-", "+").replace("_", "/")
    if len(digits) % 4 == 1:
        digits = digits[:-1]
    text = _readable(binascii.a2b_base64(digits + "=="))
    return f" {text} " if text else blob


def _hex(blob: str) -> str:
    text = _readable(bytes.fromhex(re.sub(r"0x|[ :,]", "", blob)))
    return f" {text} " if text else blob


def _byte_escapes(run: str) -> str:
    return _readable(bytes.fromhex(re.sub(r"%|\\x", "", run))) or run


def _unicode_escapes(run: str) -> str:
    return bytes.fromhex(run.replace("\\u", "")).decode("utf-16-be", "replace")


def _entity(entity: str) -> str:
    import html  # Its table of names is slow to load, and seldom needed.

    return html.unescape(entity)


def _unspace(run: str) -> str:
    """Drop what parts the first two letters; any other gap parts words."""
    return " ".join(word.replace(run[1], "") for word in re.split(r"(?<=\w) {2,}(?=\w)", run))


# Possessive runs never backtrack, so each step is linear.
_UNICODE_STEPS: list[tuple[str, Callable[[str], str]]] = [
    (rf"(?:{_COLOUR}|[{_INVISIBLE}])++", lambda _: ""),
    (rf"(?<![^\x00-\u052f])[{_JOINERS}]++(?!\u20e3)", lambda _: ""),
    (
        r"\U0001f3f4[\U000e0030-\U000e007a]{3,6}\U000e007f|[\U000e0020-\U000e007f]++",
        _tags,
    ),
    (rf"(?<=[\x00-\x7f])[{_MARKS}]++", lambda _: ""),
    (r"(?<![^\W\d_])[A-Za-z]*+[^\W\d_]++", _latin),
]
_ASCII_STEPS: list[tuple[str, Callable[[str], str]]] = [
    (rf"(?:{_COLOUR}|[\x00-\x08\x0e-\x1f\x7f])++", lambda _: ""),
    (r"(?<=\w)<!--[^>]{0,16}-->(?=\w)", lambda _: ""),
    (r"<!--|-->", lambda _: "\n\n"),
    (r"&(?:#[0-9]{1,7};?|#[xX][0-9a-fA-F]{1,6};?|[a-zA-Z]{2,10};)", _entity),
    (r"(?:(?:%|\\x)[0-9a-fA-F]{2})++", _byte_escapes),
    (r"(?:\\u[0-9a-fA-F]{4})++", _unicode_escapes),
    (r"\b(?:(?:0x)?[0-9a-fA-F]{2}(?:, |[ :,])?){7,}+(?:(?:0x)?[0-9a-fA-F]{2})?", _hex),
    # First as the wrapped lines of a MIME body, then as a single word.
    (r"(?<![\w+/])(?:[A-Za-z0-9+/]{60,76}+\r?\n)++[A-Za-z0-9+/]*+={0,2}", _base64),
    (r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{16,}+={0,2}", _base64),
    (
        r"(?<![\w'’])[A-Za-z]([ .*_|/·-])[A-Za-z](?:\1[A-Za-z](?![A-Za-z])){2}"
        r"(?:(?:\1|\.? {1,4})[A-Za-z](?![A-Za-z]))*+",
        _unspace,
    ),
    (r"\s{5,}+", lambda run: "\n\n" if run.count("\n") > 1 else "\n" if "\n" in run else "  "),
]
