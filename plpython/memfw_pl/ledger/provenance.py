"""The provenance chain: a memory's content, trust, weight and life."""

from collections.abc import Callable

from memfw_pl.ledger import trust, weights
from memfw_pl.ledger.encoding import Check, Json, fits, is_hash, is_id, list_of, one_of
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.tenant import SIGNED_ORDER, Tenant
from memfw_pl.ledger.violation import require_rule

HeadsOf = Callable[[str], Heads]

DETAILS: dict[str, dict[str, Check]] = {
    "write": {
        "content": is_hash,
        "embedding": is_hash,
        "trust": one_of(*trust.LEVELS),
        "derived_from": list_of(is_id),
    },
    "outcome": {"outcome": one_of(1, -1)},
    "supersede": {"successor": is_id},
    "retire": {},
    "reembed": {"embedding": is_hash},
    "erase": SIGNED_ORDER,
}


def status_of(heads: Heads) -> str:
    if heads.provenance and heads.provenance.state["life"] != "current":
        return str(heads.provenance.state["life"])
    label = label_of(heads)
    return "pending" if label is None else "quarantined" if label in QUARANTINED else "stored"


def next_state(kind: str, detail: Json, memory: str, heads_of: HeadsOf, tenant: Tenant) -> Json:
    """The state that this entry must name."""
    require_rule(
        kind in DETAILS and fits(detail, DETAILS[kind]), "the detail does not fit the kind"
    )
    head = heads_of(memory).provenance
    require_rule((kind == "write") == (head is None), "the write comes first, and once")
    if head is None:
        for parent in detail["derived_from"]:
            require_rule(_trusted(heads_of(parent), detail["trust"]), "a parent is less trusted")
        given = {name: detail[name] for name in ("content", "embedding", "trust")}
        return given | {"weight": weights.FIRST, "sum": 0, "life": "current"}

    before = head.state
    if kind == "outcome":
        total = before["sum"] + detail["outcome"]
        weight = weights.reweigh(before["weight"], total, detail["outcome"])
        return before | {"sum": total, "weight": weight}
    if kind == "reembed":
        return before | detail
    if kind == "erase":
        ordered = detail["order"] == erase_order(tenant.name, memory)
        require_rule(ordered and tenant.authorises(detail), "the owner did not order this erasure")
        return before | {"life": "erased"}

    require_rule(before["life"] == "current", "the memory is already retired")
    if kind == "supersede":
        successor = heads_of(detail["successor"])
        require_rule(detail["successor"] != memory, "a memory cannot supersede itself")
        require_rule(status_of(successor) == "stored", "the successor is not recallable")
        require_rule(_trusted(successor, before["trust"]), "the successor is less trusted")
    return before | {"life": "retired"}


def erase_order(tenant: str, memory: str) -> Json:
    return {"tenant": tenant, "kind": "erase", "memory": memory}


def _trusted(heads: Heads, level: str) -> bool:
    return heads.provenance is not None and trust.at_least(heads.provenance.state["trust"], level)
