"""Derives again whatever the SQL verifier faults. It changes nothing that is signed."""

import json

import plpy

from memfw_pl.ledger import records
from memfw_pl.ledger.audit import Audit, RowAudit
from memfw_pl.ledger.content import fingerprint
from memfw_pl.ledger.violation import Violation, require
from memfw_pl.server import index, verify
from memfw_pl.server.heads import stored
from memfw_pl.server.spi import Query
from memfw_pl.server.verify import Fault

_PAGE = 500

_RENUMBER = Query("SELECT * FROM memfw_internal._renumber($1)", "text")
_LATER = Query(
    "SELECT memory FROM memfw.contents WHERE tenant = $1 AND written >= $2", "text", "int8"
)
_MEND_LOG = Query(
    "SELECT * FROM memfw_internal._mend_log($1, $2, $3, $4)", "text", "text", "json", "json"
)
_MEND_ROWS = Query("SELECT memfw_internal._mend_rows($1, $2)", "text", "json")
_SET_COLUMNS = Query(
    "UPDATE memfw.contents SET written = $3, fingerprint = $4 WHERE tenant = $1 AND memory = $2",
    *("text", "uuid", "int8", "bytea"),
)


def repair(name: str, root_key: str, kept: str | None) -> str:
    """Returns what it mended. A head map that was wrong is dropped, for the caller to sign anew."""
    try:
        mended = [Fault(**row) for row in _RENUMBER.rows(name)]
    except plpy.spiexceptions.UniqueViolation:
        raise Violation("log_gap", "two entries claim one place") from None
    audit, misfiled = verify.survey(Audit, name, root_key, kept)
    audit.require_sound_log()
    for row in _LATER.rows(name, audit.tree.size):
        require(row["memory"] in audit.memories, "rollback", "the last write's entries are gone")

    live = [
        {"tenant": name, "memory": memory}
        | index.for_reviewers(each.heads)
        | (records.live_state(each.heads) or {})
        for memory, each in audit.memories.items()
    ]
    due = (json.dumps(rows, default=bytes.hex) for rows in (misfiled, live))
    mended += [Fault(**row) for row in _MEND_LOG.rows(name, root_key, *due)]
    if mended:  # a wrong live row hid its memory's content from the audit
        audit, _ = verify.survey(RowAudit, name, root_key, kept)

    # What was derived from content that is now altered or lost is all that is left of the truth.
    faults = [each for each in verify.faults(name, audit) if each.memory not in audit.altered]
    _MEND_ROWS.rows(name, json.dumps(faults, default=vars))
    memories = sorted({each.memory for each in faults if each.memory} & audit.memories.keys())
    for start in range(0, len(memories), _PAGE):
        _derive(name, memories[start : start + _PAGE], audit)
    return json.dumps(list(dict.fromkeys(mended + faults)), default=vars)


def _derive(name: str, memories: list[str], audit: Audit) -> None:
    for record in stored(name, memories):
        if content := record["content"]:
            written = audit.memories[record["id"]].written
            _SET_COLUMNS.rows(name, record["id"], written, fingerprint(content))
    index.rebuild(name, memories)
