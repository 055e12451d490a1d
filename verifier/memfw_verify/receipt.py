"""Recall receipts, checked against a replayed log."""

from codecs import BOM_UTF8
from datetime import UTC, datetime, timedelta

from .chains import Memories
from .crypto import signed, tag
from .encoding import Object, canonical, parse
from .epistemic import QUARANTINED
from .ledger import Ledger
from .merkle import Tree, leaf_hash
from .proof import PROOF, Proof
from .report import Failure, require
from .shapes import (
    Shape,
    any_object,
    hex32,
    hex64,
    integer,
    list_of,
    nullable,
    one_of,
    record,
    string,
    uuid,
)
from .tenant import Tenant

HIT = record(
    id=uuid, commitment=hex32, weight=integer, label=string, provenance=hex32, epistemic=hex32
)
_FIELDS: dict[str, Shape] = {
    "tenant": string,
    "time": integer,
    "epoch": integer,
    "query": any_object,
    "calibration": any_object,
    "log": record(size=integer, root=hex32),
    "hits": list_of(HIT),
    "root": hex32,
    "withheld": list_of(record(id=uuid, reason=string)),
    "signature": hex64,
}
RECEIPTS = record(v=one_of(1), **_FIELDS), record(v=one_of(2), proof=nullable(PROOF), **_FIELDS)


class Recall:
    """A receipt, and what the log held when its recall ran."""

    def __init__(self, receipt: Object) -> None:
        self.receipt = receipt
        self.size: int = receipt["log"]["size"]
        self.proof = Proof(receipt["proof"]) if receipt.get("proof") else None
        self.true_hits: dict[str, Object] = {}
        self.format = 1

    def sizes(self) -> set[int]:
        """Those at which `check_receipt` needs the log's root."""
        checkpoint = self.proof and self.proof.checkpoint
        return {self.size, checkpoint.size} if checkpoint else {self.size}

    def observe(self, ledger: Ledger, line: Object) -> None:
        """`line` is the one that the ledger has just taken."""
        if self.proof and ledger.log.size <= self.size:
            self.proof.observe(ledger, line)
        if ledger.log.size == self.size:
            self.true_hits = _recallable(self.receipt, ledger.memories)
            self.format = ledger.tenant.format


def parse_receipt(data: bytes) -> Recall | None:
    """None if it is not a receipt, which is reported once the replay is over."""
    try:
        receipt: Object = parse(data.removeprefix(BOM_UTF8))
        canonical(receipt)  # what has no canonical form cannot have been signed
    except ValueError:
        return None
    return Recall(receipt) if any(fits(receipt) for fits in RECEIPTS) else None


def _recallable(receipt: Object, memories: Memories) -> dict[str, Object]:
    """The true hit for each of the receipt's ids that recall could return at this point."""
    hits = {}
    for memory in (hit["id"] for hit in receipt["hits"]):
        provenance, epistemic = memories.provenance[memory], memories.epistemic[memory]
        label = epistemic.state.get("label")
        if label and label not in QUARANTINED and provenance.state["life"] == "current":
            hits[memory] = {
                "id": memory,
                "commitment": provenance.state["content"],
                "weight": provenance.state["weight"],
                "label": label,
                "provenance": provenance.previous,
                "epistemic": epistemic.previous,
            }
    return hits


def check_receipt(
    recall: Recall | None,
    tenant: Tenant,
    size: int,
    roots: dict[int, bytes],
    expiries: dict[str, str],
) -> None:
    """`size` is the log's, and `roots` has its root at those of the recall's that it reached."""
    # 1. It has the right shape and tenant, and its root matches its hits.
    if recall is None:
        raise Failure("bad_receipt", "the receipt does not parse")
    receipt, then = recall.receipt, recall.size
    require(receipt["tenant"] == tenant.name, "bad_receipt", "the receipt is another tenant's")
    tree = Tree()
    for hit in receipt["hits"]:
        tree.append(leaf_hash(canonical(hit)))
    require(tree.root().hex() == receipt["root"], "bad_receipt", "its root is not its hits'")

    # 2. The log has come as far.
    require(then <= size, "rollback", f"the receipt saw {then} entries, but the log has {size}")

    # 3. A receipt key in use at that size signed it.
    key = tenant.keys["receipt"].get(receipt["epoch"])
    if key is None or key.granted >= then or (key.ended is not None and key.ended < then):
        raise Failure("bad_receipt", "the receipt's key was not in use")
    unsigned = {name: value for name, value in receipt.items() if name != "signature"}
    genuine = signed(key.public, tag("receipt") + canonical(unsigned), receipt["signature"])
    require(genuine, "bad_receipt", "the receipt's signature does not hold")

    # 4. It saw this log.
    detail = f"the receipt saw another history of the first {then} entries"
    require(receipt["log"]["root"] == roots[then].hex(), "fork", detail)

    # 5. Each hit was recallable and as stated, and occurs once.
    unused = dict(recall.true_hits)
    for hit in receipt["hits"]:
        if hit != unused.pop(hit["id"], None):
            detail = "the hit is repeated, or is not what the ledger held then"
            raise Failure("receipt_mismatch", detail, memory=hit["id"])

    # 6. None had expired by the receipt's time.
    for memory in (hit["id"] for hit in receipt["hits"]):
        if memory in expiries and _microseconds(expiries[memory]) <= receipt["time"]:
            raise Failure("receipt_mismatch", "the hit had expired by then", memory=memory)

    # 7. Its proof holds. Only a log that is all in format 1 may have no head map yet.
    if recall.proof:
        recall.proof.check(receipt["hits"], tenant, then, roots)
    else:
        require(recall.format == 1, "bad_proof", "it has no proof, though the log has a head map")


def _microseconds(instant: str) -> int:
    since = datetime.fromisoformat(instant) - datetime(1970, 1, 1, tzinfo=UTC)
    return since // timedelta(microseconds=1)
