"""Whether a text holds a value whole: an address, a link, an account, a number or a name.

Both are cut into tokens in one way, and each token is spelt in one way. No letter stands in for
another, and nothing but white space is dropped.
"""

import hashlib
import re
import string
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from memfw_pl.search.words import UNSPACED

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PARTS = (
    f'\\s,;<>"`(){{}}\\[\\]|“”«»\u3000-\u303f\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f{UNSPACED}'
)
_EDGE = ".:!?'‘’*_~…"  # punctuation and emphasis at either end
_ENDS = f"(?=[{_EDGE}]*+(?:[{_PARTS}]|\\Z))"
_GAP = "[ \t\u00a0\u2009\u202f\u2011-]"
_DIGITS = r"(?:\([0-9]{1,6}\)|[0-9]++)"
_UNSPACED_LABEL = rf"(?<=\.)[{UNSPACED}]++(?=\.\w)"  # within a host
_TOKEN = re.compile(
    f'(?P<link>[A-Za-z][A-Za-z0-9+.-]{{0,30}}+://[^\\s<>"`“”«»\u3000-\u303f\uff08-\uff1f]++)'
    f"|(?P<label>[A-Za-z]{{2,20}}+[:=](?![/:=]))"
    f"|(?P<account>[A-Za-z]{{2}}[0-9]{{2}}(?:{_GAP}{{0,3}}+[A-Za-z0-9]){{11,30}}{_ENDS})"
    f"|(?P<number>(?:\\+{_GAP}?)?{_DIGITS}(?:{_GAP}{{0,3}}+{_DIGITS}){{0,15}}{_ENDS})"
    f"|(?P<word>[^{_PARTS}{_EDGE}](?:[^{_PARTS}]|{_UNSPACED_LABEL})*+)"
    r"|\S"
)
_WORD = re.compile(f"[^{_PARTS}]+")
_HOST = r"(?:[\w-]++\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)|[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_LINK = re.compile(
    f"(?:(?P<scheme>[\\w+.-]+)://(?P<named>[\\w.-]+)|(?P<bare>{_HOST})\\.?)(?P<port>:[0-9]+)?"
    r"(?P<path>/[^?#]*)?(?P<rest>[?#].*)?"
)
_ADDRESS = re.compile(f"([^@/]+@)({_HOST})")
_DOTTED = re.compile(r"\+?[0-9]+(?:\.[0-9]{2,4}){2,}")  # as some write a phone number
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\b|[0-9]{2}[.-][0-9]{2}[.-][0-9]{4}\b")
_FILE = re.compile(
    r"[^/.]+\.(?:md|txt|py|js|ts|rs|sh|json|ya?ml|toml|csv|pdf|html?|docx?|xlsx?|png|jpg)"
)
_CLIMBS = re.compile(r"(?:^|/)\.\.|\\|//|%|;")  # what a server could read as leaving the path
_CLOSERS = {")": "(", "]": "[", "}": "{"}
_DEEPEST = 32  # parts of a path


class Token(NamedTuple):
    """A link's `text` is its host and path. `written` is as it stood."""

    kind: str  # link, address, number or word
    text: str
    scheme: str = ""
    rest: str = ""  # a link's query and fragment
    written: str = ""

    @property
    def key(self) -> str | None:
        """What the index finds it by, unless its words do."""
        is_name = self.kind == "word" and not self.is_destination
        plain = is_name or (self.kind == "number" and len(self.text) < 5)
        return None if plain else _key(self.text + self.rest)

    @property
    def is_destination(self) -> bool:
        """Whether money or data could go there."""
        if self.kind == "word":  # a wallet
            return len(self.text) >= 26 and self.text.isalnum() and not self.text.isalpha()
        if self.kind == "number":
            return len(self.text) >= 7 and not _DATE.match(self.written)
        return bool(self.scheme) or not _FILE.fullmatch(self.text)


class Value:
    def __init__(self, value: str) -> None:
        self.tokens = list(tokens(value))
        only = self.tokens[0] if len(self.tokens) == 1 else None
        self._link = only if only and only.kind == "link" else None
        self._above = _above(self._link) if self._link else []

    @property
    def keys(self) -> list[str]:
        """A text that holds it has one of these, if there are any."""
        own = [token.key for token in self.tokens if token.key][:1]
        return own + list(map(_key, self._above))

    def is_in(self, text: list[Token]) -> bool:
        if link := self._link:
            return any(
                (each.text, each.rest) == (link.text, link.rest)
                or (each.text in self._above and not each.rest)
                for each in text
                if each.kind == "link" and _may_reach(each.scheme, link.scheme)
            )
        # Any text holds nothing, and most hold a full stop.
        names_something = any(any(map(str.isalnum, token.text)) for token in self.tokens)
        return names_something and _joined(self.tokens) in _joined(text)


def tokens(text: str) -> Iterator[Token]:
    at = 0
    while found := _TOKEN.search(text, at):
        kind, written = found.lastgroup, found[0]
        if kind == "account" and not (written := _account(written)):
            kind, written = "word", _WORD.findall(found[0])[0]
        if kind in ("link", "word"):
            written = _trimmed(written)
        at = found.start() + len(written)
        if kind in ("account", "number") or (_DOTTED.fullmatch(written) and not _link(written)):
            yield Token("number", re.sub(r"[^+\w]", "", written).upper(), written=written)
        elif kind != "label" or written.lower() not in ("mailto:", "tel:"):
            yield _link(written) or _address(written) or _word(written)


def _account(candidate: str) -> str:
    """The IBAN that it starts with, if any. Its check digits tell where the next words begin."""
    same_case = str.isupper if candidate[:2].isupper() else str.islower
    ends, last = [], 0
    for group in re.finditer(r"\w+", candidate):
        if not group[0].isalpha():
            last = group.end()
        elif len(group[0]) > 4 or not same_case(group[0]):
            break
        ends.append(group.end())
    account = candidate[: next((end for end in ends[::-1] if _checks(candidate[:end])), last)]
    return account if sum(map(str.isdigit, account)) >= 8 else ""


def _checks(account: str) -> bool:
    letters = re.sub(r"\W", "", account)
    digits = "".join(str(int(letter, 36)) for letter in letters[4:] + letters[:4])
    return len(letters) >= 15 and int(digits) % 97 == 1


def _trimmed(written: str) -> str:
    """Without the punctuation of the sentence around it."""
    unclosed = {c: written.count(c) - written.count(opener) for c, opener in _CLOSERS.items()}
    end = len(written)
    while end > 1 and ((last := written[end - 1]) in f"{_EDGE},;" or unclosed.get(last, 0) > 0):
        unclosed[last], end = unclosed.get(last, 0) - 1, end - 1
    return written[:end]


def _link(written: str) -> Token | None:
    """One with a user's name before its host is none, and matches only as it is written."""
    if not (("." in written or ":" in written) and (found := _LINK.fullmatch(written))):
        return None
    scheme = (found["scheme"] or "").translate(_LOWER)
    host = (found["named"] or found["bare"]).translate(_LOWER).removesuffix(".")
    port = "" if (scheme, found["port"]) in (("http", ":80"), ("https", ":443")) else found["port"]
    place = host + (port or "") + (found["path"] or "").removesuffix("/")
    return Token("link", place, scheme, found["rest"] or "", written)


def _address(written: str) -> Token | None:
    found = "@" in written and _ADDRESS.fullmatch(written)
    return (
        Token("address", found[1] + found[2].translate(_LOWER), written=written) if found else None
    )


def _word(written: str) -> Token:
    """A name has no case. A wallet's or a password's letters do."""
    is_name = len(written) < 26 and not any(map(str.isdigit, written)) and "/" not in written
    return Token("word", written.translate(_LOWER) if is_name else written, written=written)


def _above(link: Token) -> list[str]:
    """The links that cover it. None does if it could lead anywhere else."""
    rest = unquote(link.rest)
    if _CLIMBS.search(unquote(link.text)) or "//" in rest or "\\" in rest:
        return []
    parts = link.text.split("/", _DEEPEST)
    return ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _may_reach(trusted: str, asked: str) -> bool:
    """On the web a scheme may be left out or made safer."""
    web = {trusted, asked} <= {"", "http", "https"}
    return trusted == asked or (web and (trusted, asked) != ("https", "http"))


def _joined(found: list[Token]) -> str:
    return "".join(f"\n{token.scheme} {token.text}{token.rest}\n" for token in found)


def _key(spelling: str) -> str:
    return hashlib.sha256(spelling.encode(errors="surrogatepass")).hexdigest()[:20]
