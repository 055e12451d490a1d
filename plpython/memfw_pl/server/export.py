"""A tenant's entries, content and live state, as the lines of an export."""

import json
from collections.abc import Generator, Iterator
from itertools import islice

from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import MAX_INTEGER, VERSION, Json
from memfw_pl.server.spi import Function, Query

_CHECKPOINT = Query("SELECT note FROM memfw.checkpoints WHERE tenant = $1", "text")
_ENTRIES = Query(
    "SELECT 'entry' AS type, body, encode(signature, 'hex') AS signature,"
    " encode(transition, 'hex') AS transition FROM memfw.entries WHERE tenant = $1 ORDER BY index",
    "text",
)
_IDS = Query("SELECT * FROM memfw_internal._memory_ids($1) AS id", "text")
_RECORDS = Function("_records")
# An index that the format cannot hold goes out as -1, which no entry has.
_NOTES = Query(
    f"SELECT 'note' AS type, CASE WHEN index BETWEEN 0 AND {MAX_INTEGER} THEN index ELSE -1 END"
    " AS index, encode(salt, 'hex') AS salt, text FROM memfw.notes WHERE tenant = $1 ORDER BY 2",
    "text",
)
_encode = json.JSONEncoder(ensure_ascii=False).encode


def text_lines(name: str, reviewer: bool) -> Iterator[str]:
    return map(_encode, lines(name, reviewer))


def lines(name: str, reviewer: bool) -> Generator[Json, None, None]:
    yield {"type": "header", "v": VERSION, "tenant": name, "checkpoint": _CHECKPOINT.value(name)}
    yield from _ENTRIES.stream(name)
    ids = (row["id"] for row in _IDS.stream(name))
    while batch := list(islice(ids, 200)):
        for row in _RECORDS.rows(name, batch):
            record = {"type": "memory"} | json.loads(row["record"])
            label = (record["state"] or {}).get("label")
            if not reviewer and record["content"] and records.is_unreadable(label):
                record |= dict.fromkeys(records.SECRETS) | {"withheld": True}
            yield record
    for note in _NOTES.stream(name):
        yield note if reviewer else note | {"salt": None, "text": None}
    yield {"type": "end"}
