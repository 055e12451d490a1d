"""Verifies a whole export in one pass."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from .checkpoint import KEPT, as_signed, check_checkpoint, parse_checkpoint
from .consequences import Consequences
from .content import check_memories
from .encoding import Object
from .export import Export
from .ledger import Ledger
from .receipt import Recall, check_receipt, parse_receipt
from .report import Failure, Report
from .signatures import Claim, check_claims


def verify(
    lines: Iterable[bytes],
    root_key: bytes,
    *,
    checkpoint: str | None = None,
    receipt: bytes | None = None,
    allow_partial: bool = False,
    pool: Executor | None = None,
) -> Report:
    """Verify an export's lines against the tenant's first root public key (32 bytes).

    `checkpoint` is one kept outside the database, and `receipt` is a recall's. `allow_partial`
    accepts an application's export, which withholds quarantined content and every note.
    With a `pool` of processes, the entries' signatures are checked there, to the same report.
    Bad input gives a failed report and never an exception; an error from `lines` passes through.
    """
    report = Report()
    with _reporting(report):
        _verify(Export(lines), root_key, checkpoint, receipt, allow_partial, pool, report)
    return report


def _verify(
    export: Export,
    root_key: bytes,
    kept_note: str | None,
    receipt_data: bytes | None,
    allow_partial: bool,
    pool: Executor | None,
    report: Report,
) -> None:
    report.tenant = export.header["tenant"]
    ledger = Ledger(export.header["tenant"], root_key)
    newest = parse_checkpoint(export.header["checkpoint"])
    kept = None if kept_note is None else parse_checkpoint(as_signed(kept_note))
    recall = None if receipt_data is None else parse_receipt(receipt_data)

    # 1. Entries. The first problem ends the run.
    past = _Past({note.size for note in (newest, kept) if note}, recall)
    _replay(export, ledger, past, pool, report)
    tenant, size = ledger.tenant, ledger.log.size

    # 2. Checkpoints.
    with _reporting(report):
        check_checkpoint(newest, tenant, size, past.roots, "export's")
    if kept_note is not None:
        with _reporting(report):
            check_checkpoint(kept, tenant, size, past.roots, KEPT)

    # 3. Memories.
    memories, expiries = ledger.memories, {}
    consequences = Consequences(memories, ledger.distrusts)
    for memory, content in check_memories(
        export.section("memory"), memories, allow_partial, report
    ):
        consequences.read_content(memory, content)
        if "expires" in content:
            expiries[memory] = content["expires"]

    # 4. Notes.
    for index, text in ledger.notes.check(export.section("note"), memories, allow_partial, report):
        consequences.read_note(index, text)
    export.finish()

    # 5. Consequences.
    if report.ok and tenant.format > 2:
        for problem in consequences.unmet(withheld=report.withheld > 0):
            report.add(problem)

    # 6. The receipt.
    if receipt_data is not None:
        check_receipt(recall, tenant, size, past.roots, expiries)


class _Past:
    """What the checkpoints and the receipt ask about, taken as the replay passes their sizes."""

    def __init__(self, sizes: set[int], recall: Recall | None) -> None:
        self._sizes = sizes | recall.sizes() if recall else sizes
        self._recall = recall
        self.roots: dict[int, bytes] = {}

    def observe(self, ledger: Ledger, line: Object) -> None:
        if ledger.log.size in self._sizes:
            self.roots[ledger.log.size] = ledger.log.root()
        if self._recall:
            self._recall.observe(ledger, line)


def _replay(
    export: Export, ledger: Ledger, past: _Past, pool: Executor | None, report: Report
) -> None:
    def claims() -> Iterator[Claim]:
        for line in export.section("entry"):
            yield from ledger.append(line)
            past.observe(ledger, line)

    try:
        check_claims(claims(), pool)
    except Failure as failure:
        # The replay runs ahead of the signatures, and nothing past a false one counts.
        index = failure.problem.index
        report.entries = ledger.log.size if index is None else index
        report.restores = [at for at in ledger.tenant.restores if at < report.entries]
        raise
    report.entries, report.restores = ledger.log.size, ledger.tenant.restores
    report.memories, report.root = len(ledger.memories.rows), ledger.log.root().hex()


@contextmanager
def _reporting(report: Report) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        report.add(failure.problem)
