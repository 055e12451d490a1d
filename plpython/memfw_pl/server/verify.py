"""The SQL verifier: the audit of an export, and then the data that no export holds."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from memfw_pl.ledger.audit import Audit, Problem, RowAudit
from memfw_pl.ledger.content import fingerprint
from memfw_pl.ledger.encoding import Json, is_hash
from memfw_pl.ledger.entry import Entry, Heads
from memfw_pl.ledger.limits import Invalid
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.standing import Standing
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import Violation
from memfw_pl.search.wording import opening_key
from memfw_pl.server import checkpoints, export, index
from memfw_pl.server.spi import Function, Query

# Not through `Log`, which refuses the damage that this must report.
_ROOT_KEY = Query("SELECT encode(root_key, 'hex') FROM memfw.tenants WHERE tenant = $1", "text")
_ENTRY_COLUMNS = Query(
    "SELECT index, memory, chain, nodes FROM memfw.entries WHERE tenant = $1 ORDER BY index", "text"
)
_DERIVED = Function("_derived")
_STRAYS = Function("_stray_rows")


def verify(name: str, root_key: str | None, kept: str | None) -> Json:
    _require_key(root_key)
    result = _run(Audit, name, root_key, kept).result
    return result | {"problems": json.dumps(result["problems"])}


def rows_hold(name: str, root_key: str | None) -> bool:
    """What `verify` would say, if the entries are sound."""
    _require_key(root_key)
    try:
        return not _run(RowAudit, name, root_key, None).problems
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError, Violation):
        return False


def _require_key(root_key: str | None) -> None:
    if root_key is not None and not is_hash(root_key):
        raise Invalid("root_key must be 64 lower-case hex digits")


def _run(kind: type[Audit], name: str, root_key: str | None, kept: str | None) -> Audit:
    stored_key = _ROOT_KEY.value(name)
    columns = _ENTRY_COLUMNS.stream(name)
    misfiled: list[Problem] = []

    def compare_columns(entry: Entry, nodes: bytes) -> None:
        due = {"index": entry.index, "memory": entry.memory, "chain": entry.chain, "nodes": nodes}
        if next(columns) != due and not misfiled:
            misfiled.append(_problem("a column of entries", entry.index, entry.memory))

    pinned = root_key or stored_key
    audit = kind(Tenant.pinned(name, pinned), kept, False, compare_columns)
    if is_hash(pinned):
        # An audit may stop early, and a cursor left to the garbage collector blocks the commit.
        with closing(columns), closing(export.lines(name, reviewer=True)) as lines:
            audit.run(lines)
    if not audit.problems and not (is_hash(pinned) and stored_key == pinned):
        audit.report(_problem("tenants.root_key"))
    # Derived data can only be judged against a ledger and content that hold.
    for problem in [] if audit.problems else [*misfiled, *_check_derived(name, audit)]:
        audit.report(problem)
    return audit


def _check_derived(name: str, audit: Audit) -> Iterator[Problem]:
    with closing(_DERIVED.stream(name)) as rows:
        for row in rows:
            memory = row["memory"]
            for place in _misderived(row, audit.memories[memory]):
                yield _problem(place, memory=memory)
    if part := checkpoints.misfiled(name, audit.tenant.format):
        yield _problem(part)
    for row in _STRAYS.stream(name):
        yield _problem(row["place"], row["index"], row["memory"])


def _misderived(row: Json, standing: Standing) -> Iterator[str]:
    content, heads, written = json.loads(row["content"]), standing.heads, standing.written
    if (row["written"], row["fingerprint"]) != (written, fingerprint(content)):
        yield "a column of contents"
    if row["index_version"] == index.version():
        yield from _misindexed(row, content, heads)
    elif not index.is_version(row["index_version"] or ""):
        yield "contents.index_version"
    elif status_of(heads) != "stored" and json.loads(row["postings"]):
        yield "the word index"


def _misindexed(row: Json, content: Json, heads: Heads) -> Iterator[str]:
    words = index.count_words(content["text"]) if status_of(heads) == "stored" else Counter()
    length, postings = words.total(), json.loads(row["postings"])
    due = {(content["namespace"], word, count, length) for word, count in words.items()}
    if len(postings) != len(due) or set(map(tuple, postings)) != due:
        yield "the word index"
    line = heads.provenance and heads.provenance.state.get("line")
    if (row["opening"], row["line"]) != (opening_key(content["text"]), line):
        yield "a column of contents"
    if row["verdict"] != index.standing_verdict(heads):
        yield "a column of memories"


def _problem(place: str, entry: int | None = None, memory: str | None = None) -> Problem:
    return Problem("derived_mismatch", f"{place} does not follow from the ledger", entry, memory)
