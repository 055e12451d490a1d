"""memfw's own export: the memories that recall could return, in the order of their writing."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

from memfw._core.arguments import validation
from memfw.errors import InvalidInput
from memfw.importing.fields import TIMES
from memfw.importing.rows import Exact, Ignored, Refusal, Row, Rows
from memfw_pl.ledger.content import has_expired, local_time
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import QUARANTINED
from memfw_pl.ledger.trust import at_least

_CARRIED = ("text", "source", "namespace", "session", "key")
_HELD = "it is quarantined in the store that it comes from"
_OUTRANKED = "a more trusted memory is the value of its key"


def is_header(row: Row | Refusal) -> bool:
    fields = row.fields if isinstance(row, Row) else {}
    return fields.get("type") == "header" and fields.keys() >= {"v", "tenant", "checkpoint"}


def read(records: Rows) -> Rows:
    """An export lists memories by id, so they are sorted on disk."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE memories (filed TEXT, line INT, record TEXT)")
        kind = None
        for record in records:
            if isinstance(record, Refusal):
                yield record
            elif (kind := record.fields.get("type")) == "memory":
                content = record.fields.get("content")
                filed = str(content.get("filed")) if isinstance(content, dict) else ""
                kept = {name: record.fields.get(name) for name in ("state", "content")}
                db.execute(
                    "INSERT INTO memories VALUES (?, ?, ?)", (filed, record.line, json.dumps(kept))
                )
        if kind != "end":
            raise InvalidInput("the export is cut short: run `memfw export` again")
        values: dict[tuple[str, str], str] = {}
        for line, text in db.execute("SELECT line, record FROM memories ORDER BY filed, line"):
            try:
                yield from _memory(line, json.loads(text), values)
            except InvalidInput as invalid:
                yield Refusal(line, str(invalid))
            except (KeyError, TypeError, ValueError, RecursionError):
                yield Refusal(line, "not a memory as `memfw export` writes it")


def _memory(line: int, record: Json, values: dict[tuple[str, str], str]) -> Rows:
    """`values` has the trust of each key's value so far."""
    state, content = record["state"], record["content"]
    if state["life"] != "current":
        return
    if state["label"] in QUARANTINED:  # a new screen knows nothing of a reviewer's decision
        yield Ignored(line, _HELD)
        return
    write = {name: content[name] for name in _CARRIED}
    write |= {"trust": state["trust"], "metadata": json.loads(content["metadata"])}
    write |= {n: datetime.fromisoformat(content[n]) for n in TIMES if content.get(n)}
    if content["at"]:
        write["at"] = local_time(content)
    if has_expired(validation.write(write)):
        return
    if write["key"] is not None:
        slot = write["namespace"], write["key"]
        # Once both were lowered to the import's trust, this one would supersede the value.
        if not at_least(write["trust"], values.get(slot, write["trust"])):
            yield Ignored(line, _OUTRANKED)
            return
        values[slot] = write["trust"]
    if not write["namespace"]:
        del write["namespace"]  # so that --namespace can give it one
    yield Exact(line, write)
