"""The SQL verifier: the audit of an export, and then the data that no export holds."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from memfw_pl.ledger.audit import Audit, Problem, RowAudit
from memfw_pl.ledger.content import fingerprint
from memfw_pl.ledger.encoding import Json, is_hash
from memfw_pl.ledger.entry import Entry, Heads
from memfw_pl.ledger.labels import gives_way_to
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


@dataclass(frozen=True)
class Fault:
    """Derived data that is wrong."""

    place: str
    index: int | None = None
    memory: str | None = None

    @property
    def problem(self) -> Problem:
        detail = f"{self.place} does not follow from the ledger: run `memfw repair`"
        return Problem("derived_mismatch", detail, self.index, self.memory)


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
    audit, misfiled = survey(kind, name, pinned := root_key or stored_key, kept)
    if not audit.problems and not (is_hash(pinned) and stored_key == pinned):
        audit.report(Fault("tenants.root_key").problem)
    # Derived data can only be judged against a ledger and content that hold.
    if not audit.problems:
        first = [Fault("a column of entries", due["index"], due["memory"]) for due in misfiled[:1]]
        for fault in [*first, *faults(name, audit)]:
            audit.report(fault.problem)
    return audit


def survey(
    kind: type[Audit], name: str, root_key: str, kept: str | None
) -> tuple[Audit, list[Json]]:
    """An audit of the tables, and the right columns for each entry that has others."""
    columns, misfiled = _ENTRY_COLUMNS.stream(name), []

    def compare_columns(entry: Entry, nodes: bytes) -> None:
        due = {"index": entry.index, "memory": entry.memory, "chain": entry.chain, "nodes": nodes}
        if next(columns) != due:
            misfiled.append(due)

    audit = kind(Tenant.pinned(name, root_key), kept, False, compare_columns)
    if is_hash(root_key):
        # An audit may stop early, and a cursor left to the garbage collector blocks the commit.
        with closing(columns), closing(export.lines(name, reviewer=True)) as lines:
            audit.run(lines)
    return audit, misfiled


def faults(name: str, audit: Audit) -> Iterator[Fault]:
    with closing(_DERIVED.stream(name)) as rows:
        for row in rows:
            if (memory := row["memory"]) not in audit.altered:
                for place in _misderived(row, audit.memories[memory]):
                    yield Fault(place, memory=memory)
    if part := checkpoints.misfiled(name, audit.tenant.format):
        yield Fault(part)
    for row in _STRAYS.stream(name):
        yield Fault(**row)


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
    state = heads.provenance.state if heads.provenance else {}
    is_stored = status_of(heads) == "stored"
    words = index.postings(content, state["trust"]) if is_stored else Counter()
    length, postings = words.total(), json.loads(row["postings"])
    due = {(content["namespace"], word, count, length) for word, count in words.items()}
    if len(postings) != len(due) or set(map(tuple, postings)) != due:
        yield "the word index"
    if (row["opening"], row["line"]) != (opening_key(content["text"]), state.get("line")):
        yield "a column of contents"
    if not index.for_reviewers(heads).items() <= row.items():
        yield "a column of memories"
    if Counter(row["marks"]) != Counter(gives_way_to(heads)):
        yield "the table conflicts"
