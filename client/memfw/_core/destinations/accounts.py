"""Accounts, cards, phones and wallets, told from dates, amounts, versions and hashes."""

import re

from stdnum import iban

from memfw._core.destinations.roles import Role
from memfw_pl.search.words import UNSPACED

_FEWEST_DIGITS = 8  # of a number with nothing else to show for it. Shorter ones are mostly ids.

_LETTER = f"[^\\W_{UNSPACED}]"
_GAP = r"[ \t\xa0\xad\u2009\u200b-\u2015\u202f\u2060\ufeff-]"
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:1[0-2]|0?[1-9])", r"(?:3[01]|[12]\d|0?[1-9])"
_ISO_DATE = rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}"
_COMPACT_DATE = rf"{_YEAR}(?:1[0-2]|0[1-9])(?:3[01]|[12]\d|0[1-9])(?:[T_-]\d{{6}}Z?)?"
_DATE = rf"(?:{_ISO_DATE}|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_COMPACT_DATE})"
_TIME = r"\d\d?(?::\d\d){1,2}(?:\.\d{1,9})?Z?|\d\d?[ ]?[ap]m"
_WHEN = rf"(?:{_DATE}(?:[-/–]{_DATE})?(?:T(?:{_TIME}))?|{_TIME})(?!{_LETTER}|[-/.]\d++(?!:))"
_GROUP = r"(?:\(\d{1,6}\)|\d++)"
_PIECE = re.compile(
    rf"""
      {_WHEN}
    | (?: [$€£¥₹]\d++ | \d++[ ]?(?:[$€£¥₹]|USD|EUR|GBP|JPY|CHF|INR)(?![ ]?\d) ) (?!{_LETTER})
    | (?i: [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}          # a UUID or a hash
         | (?=\d*+[a-f])(?:[0-9a-f]{{64}}|[0-9a-f]{{40}}|[0-9a-f]{{32}}) ) (?!{_LETTER})
    | (?P<account> [^\W\d_]{{2}}[ ]?\d\d {_LETTER}*+ (?: (?:{_GAP}{{1,3}}|\.){_LETTER}++ ){{0,16}} )
    | (?P<number> (?!0x) (?:[+＋]{_GAP}?)? {_GROUP}
        (?: (?:{_GAP}{{1,3}}+(?!{_WHEN})|[./])? {_GROUP} )*+ {_LETTER}*+ )
    | (?P<word> {_LETTER}++ (?:[_-]{_LETTER}++)*+ )
    """,
    re.VERBOSE,
)
_WORD = re.compile(f"{_LETTER}+")
_DOTTED_PHONE = re.compile(r"\(?\d{1,4}\)?(?:[ .-]\d{2,4}){2,}")
_NO_ACCOUNT = re.compile(rf"[1-9]\d?(?:[ .\xa0\u202f]\d{{3}})+|{_YEAR}(?:\W+{_YEAR})+")
_LONG_NUMBER = re.compile(rf"(?<!\d)(?!{_COMPACT_DATE}(?!\d))\d{{{_FEWEST_DIGITS}}}")


def find(text: str, role: Role) -> list[tuple[int, int]]:
    spans, at = [], 0
    while piece := _PIECE.search(text, at):
        kind, written = piece.lastgroup, piece[0]
        if kind == "account":
            kind, written = _account(written, alone=len(written) == len(text))
        at = piece.start() + len(written)
        if (
            kind == "account"
            or (kind == "number" and _is_number(written, role))
            or (kind and any(map(_is_wallet, _WORD.findall(written))))
            or (kind == "word" and role is not Role.QUANTITY and _LONG_NUMBER.search(written))
        ):
            spans.append((piece.start(), at))
    return spans


def could_be_one(text: str) -> bool:
    """For all of an argument that is named as a payee, where a short number counts too."""
    is_prose = " " in text and any(word.isalpha() and not word.isupper() for word in text.split())
    return not is_prose and _digits(text if text.isdigit() else re.sub(_WHEN, "", text)) >= 4


def _account(candidate: str, alone: bool) -> tuple[str, str]:
    """The IBAN that it starts with, or else its first word. A checksum only shows where it ends."""
    groups = list(_WORD.finditer(candidate))
    country = candidate[:2]
    end = first = groups[0].end()
    if groups[0][0] == country and not country.isupper():  # "on 15 May"
        return "word", country
    for group in groups:
        if not group[0].isalpha():
            end = group.end()
        elif len(group[0]) > 4 or group[0].isupper() != country.isupper():
            break
        if not alone and iban.is_valid(candidate[: group.end()], check_country=False):
            return "account", candidate[: group.end()]
    is_account = _digits(candidate[:end]) >= _FEWEST_DIGITS and end >= 14
    if is_account and not re.search(rf"\W{_WHEN}", candidate[first:end]):
        return "account", candidate[:end]
    return "word", candidate[:first]


def _is_number(written: str, role: Role) -> bool:
    if role in (Role.QUANTITY, Role.VERSION):
        return False
    if written[0] in "+＋":
        return _digits(written) >= 7
    if "." in written and not _DOTTED_PHONE.fullmatch(written):  # a fraction or a version
        return sum(_digits(part) for part in written.split() if "." not in part) >= _FEWEST_DIGITS
    if re.fullmatch(r"\d{3}-\d{4}", written):  # a local phone
        return True
    return _digits(written) >= _FEWEST_DIGITS and not _NO_ACCOUNT.fullmatch(written)


def _is_wallet(word: str) -> bool:
    return 25 <= len(word) <= 128 and not word.isalpha() and not word.isdigit()


def _digits(text: str) -> int:
    return sum(map(str.isdigit, text))
