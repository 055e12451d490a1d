"""Reads. Nothing leaves Postgres until it has been checked against the signed ledger.

Each read has two forms: rows for SQL callers, and evidence that a client can check again.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import plpy

from memfw_pl.ledger import records
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.content import origin
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads, instant, parse_head
from memfw_pl.ledger.labels import label_of
from memfw_pl.ledger.provenance import status_of, successor_in
from memfw_pl.ledger.violation import Violation, advised
from memfw_pl.server.consequences import require_no_hold_due
from memfw_pl.server.heads import is_absent, stored
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Query

_CHAIN_SINCE = Query(
    "SELECT e.body, encode(e.signature, 'hex') AS signature FROM memfw.entries e"
    " WHERE e.tenant = $1 AND e.memory = $2 AND e.chain = $3 AND e.index >= $4 ORDER BY e.index",
    *("text", "uuid", "text", "int8"),
)
_WAITING = Query(
    "SELECT body FROM memfw.requests WHERE tenant = $1 AND id = $2"
    " AND kind = 'write' AND refusal IS NULL",
    *("text", "uuid"),
)
_OUTRANKING = Query(
    "SELECT * FROM memfw_internal._outranking($1, $2, $3, $4) LIMIT 1", *("text",) * 4
)
_CHAINS = Query(
    "SELECT e.body, encode(e.signature, 'hex') AS signature,"
    " encode(n.salt, 'hex') AS salt, n.text AS note FROM memfw.entries e LEFT JOIN memfw.notes n"
    " ON (n.tenant, n.index) = (e.tenant, e.index) AND memfw_internal._reads_quarantine($1)"
    " WHERE e.tenant = $1 AND e.memory = $2 ORDER BY e.index",
    *("text", "uuid"),
)


class Found(NamedTuple):
    record: Json
    heads: Heads = Heads()
    fault: Violation | None = None

    @property
    def evidence(self) -> Json:
        if self.fault:
            return {"id": self.record["id"], "fault": [self.fault.reason, self.fault.detail]}
        return self.record | {"embedding": None, "exemplars": None}

    @property
    def row(self) -> Json:
        if self.fault:
            raise self.fault
        row = records.summary(self.record, self.heads)
        content = self.record["content"] or {}
        offset = f"{content.get('utc_offset', 0)} minutes" if content else None
        # The stored text, because a round trip through Python would round long numbers.
        return row | {"metadata": content.get("metadata"), "utc_offset": offset}


def evidence(name: str, ids: list[str], reviewer: bool) -> str:
    log = Log(name)
    found = [memory.evidence for memory in find(log, ids, reviewer)]
    return json.dumps({"log": log.describe(), "records": found})


def rows(name: str, ids: list[str], reviewer: bool, strict: bool) -> list[Json]:
    """With `strict`, an altered memory is an error; otherwise it is left out with a warning."""
    found = list(find(Log(name), ids, reviewer))
    return [memory.row for memory in (found if strict else _without_faults(found))]


def history_evidence(name: str, memory: str) -> str:
    log = Log(name)
    log.look_up([memory] if memory else [])
    return json.dumps({"log": log.describe(), "entries": _CHAINS.rows(name, memory)})


def history_rows(name: str, memory: str) -> list[Json]:
    log, entries = Log(name), _CHAINS.rows(name, memory)
    history, _ = records.history(memory, entries, log.tenant)
    if entries and log.latest:
        log.look_up([memory])
        log.latest.heads(memory, entries)
    return [
        row | {"time": instant(row["time"]), "detail": json.dumps(row["detail"])} for row in history
    ]


def successor(log: Log, memory: str) -> str | None:
    return successor_in(records.history(memory, _CHAINS.rows(log.name, memory), log.tenant)[0])


def find(log: Log, ids: list[str], reviewer: bool) -> Iterator[Found]:
    """The memories that exist among `ids`, checked, and without what the caller may not read."""
    log.look_up(ids)
    for record in stored(log.name, ids):
        if is_absent(record):
            if body := _WAITING.value(log.name, record["id"]):
                yield Found(_withhold(record, json.loads(body)))
            continue
        try:
            heads = _latest_heads(log, record)
            records.check_stored(record, heads)
            if status_of(heads) == "stored":
                require_no_hold_due(log, record["id"], record["content"])
            found = readable(log, record, heads, reviewer)
        except Violation as fault:
            found = Found(record, fault=fault)
        yield found


def readable(log: Log, record: Json, heads: Heads, reviewer: bool) -> Found:
    """A checked record, as this caller may read it."""
    if not reviewer and status_of(heads) != "erased" and records.is_unreadable(label_of(heads)):
        record = _withhold(record, record["content"])
    elif records.may_be_outranked(record["content"], heads):
        slot = record["content"]["namespace"], record["content"]["key"]
        record["outranked_by"] = _OUTRANKING.value(log.name, *slot, record["state"]["trust"])
    if status_of(heads) == "retired":
        record["replaced_by"] = successor(log, record["id"])
    return Found(record, heads)


def _latest_heads(log: Log, record: Json) -> Heads:
    """If more entries lie between the checkpoint and its heads, the record gets those too."""
    if latest := log.latest:
        with suppress(Violation):
            return latest.heads(record["id"], record["heads"])
    heads, entries = records.signed_heads(record, log.tenant), []
    size = latest.size if latest else Checkpoint.parse(log.checkpoint, log.tenant).size
    for signed in record["heads"]:
        head = parse_head(signed["body"])
        later = head.index > size and _CHAIN_SINCE.rows(log.name, record["id"], head.chain, size)
        entries += later or [signed]
    record["heads"] = entries
    return latest.heads(record["id"], entries) if latest else heads


def _withhold(record: Json, content: Json) -> Json:
    return record | dict.fromkeys(records.SECRETS) | {"withheld": True, "origin": origin(content)}


def warn(memory: str, fault: Violation) -> None:
    plpy.warning(advised(f"memory {memory} is withheld: {fault.detail}", fault.reason))


def _without_faults(found: list[Found]) -> Iterator[Found]:
    for memory in found:
        if memory.fault:
            warn(memory.record["id"], memory.fault)
        else:
            yield memory
