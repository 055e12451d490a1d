"""Cuts a text into runs, so that the page can show what is hidden in it."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from memfw._core.invisible import is_hidden
from memfw_pl.screen.deobfuscation import TAG_BASE

_LISTED = 6


class Run(NamedTuple):
    """Text as it is; or, with a `name`, what stands in for characters that do not show."""

    text: str
    name: str | None = None


def runs(text: str) -> Iterator[Run]:
    """Tabs and line breaks show as themselves, and tag characters as the ASCII that they spell."""
    for kind, group in groupby(text.replace("\r\n", "\n"), _kind):
        run = "".join(group)
        if kind == "shown":
            yield Run(run)
        elif kind == "tags":
            yield Run("tags: " + "".join(chr(ord(c) - TAG_BASE) for c in run), "TAG CHARACTERS")
        else:
            yield _codes(run)


def _kind(character: str) -> str:
    if character in "\t\n" or not is_hidden(character):
        return "shown"
    return "tags" if " " <= chr(max(ord(character) - TAG_BASE, 0)) <= "~" else "codes"


def _codes(run: str) -> Run:
    codes = " ".join(f"U+{ord(c):04X}" for c in run[:_LISTED])
    names = dict.fromkeys(unicodedata.name(c, "CONTROL OR UNASSIGNED") for c in run[:_LISTED])
    more = f" and {len(run) - _LISTED:,} more" if len(run) > _LISTED else ""
    return Run(codes + more, ", ".join(names))
