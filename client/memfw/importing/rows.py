"""What a reader is given, and what it yields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TextIO

from memfw_pl.ledger.encoding import Json

MAX_LINE = 1024 * 1024  # in characters; also the most that a reader holds of one row
MAX_DOCUMENT = 32 * MAX_LINE  # JSON that is held at once
_TOO_LONG = "the line is longer than the limit of {:,} characters: break it up"


@dataclass(frozen=True)
class Dialect:
    """What a file cannot say about itself."""

    format: str | None = None
    encoding: str = "utf-8"
    text_column: str = "text"
    day_first: bool | None = None


class Row(NamedTuple):
    line: int
    fields: Json


class Exact(Row):
    """Its fields are arguments of `remember` already, and must not be tidied."""


class Refusal(NamedTuple):
    line: int
    reason: str


class Ignored(Refusal):
    """Left out on purpose."""


Line = tuple[int, str]
Lines = Iterator[Line | Refusal]
Rows = Iterator[Row | Refusal]


def lines(file: TextIO, limit: int = MAX_LINE) -> Lines:
    """Numbered from 1, without their ends."""
    number = 0
    while line := file.readline(limit + 1):
        number += 1
        if len(line.removesuffix("\n")) <= limit:
            # Files that were joined have a byte-order mark where each began, and DOS ends on ^Z.
            yield number, line.removeprefix("\ufeff").removesuffix("\n").removesuffix("\x1a")
            continue
        while line and not line.endswith("\n"):
            line = file.readline(MAX_LINE)
        yield Refusal(number, _TOO_LONG.format(limit))


def folded(name: str) -> str:
    """The same for `Derived From`, `derivedFrom` and `derived_from`."""
    return re.sub(r"[\s_-]+", "", name.casefold())
