"""Memories as the tables hold them, with their chain heads."""

import json
from collections.abc import Iterator
from functools import reduce

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads, parse_head
from memfw_pl.server.spi import Function

_RECORDS = Function("_records")


def stored(name: str, memories: list[str]) -> Iterator[Json]:
    """An unchecked record for each of these ids."""
    for row in _RECORDS.rows(name, memories):
        yield json.loads(row["record"]) | {"heads": json.loads(row["heads"])}


def is_absent(record: Json) -> bool:
    return not record["heads"] and record["state"] is None and record["content"] is None


def heads_in(record: Json) -> Heads:
    """On trust, since the next entry vouches for them."""
    return reduce(Heads.after, (parse_head(each["body"]) for each in record["heads"]), Heads())
