"""The provenance chain: a memory's content, trust, weight and life."""

from collections.abc import Callable, Iterable

from memfw_pl.ledger import trust, weights
from memfw_pl.ledger.encoding import Check, Json, fits, is_hash, is_id, list_of, one_of
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.tenant import SIGNED_ORDER, Tenant
from memfw_pl.ledger.violation import require_rule

HeadsOf = Callable[[str], Heads]
SuccessorOf = Callable[[str], str | None]

DETAILS: dict[str, dict[str, Check]] = {
    "write": {
        "content": is_hash,
        "embedding": is_hash,
        "trust": one_of(*trust.LEVELS),
        "derived_from": list_of(is_id),
    },
    "outcome": {"outcome": one_of(1, -1)},
    "supersede": {"successor": is_id},
    "reinstate": {"successor": is_id},
    "retire": {},
    "reembed": {"embedding": is_hash},
    "erase": SIGNED_ORDER,
}
_CORRECTION = DETAILS["write"] | {"replaces": is_id}


def status_of(heads: Heads) -> str:
    if heads.provenance and heads.provenance.state["life"] != "current":
        return str(heads.provenance.state["life"])
    label = label_of(heads)
    return "pending" if label is None else "quarantined" if label in QUARANTINED else "stored"


def next_state(kind: str, detail: Json, memory: str, heads_of: HeadsOf, tenant: Tenant) -> Json:
    """The state that this entry must name."""
    corrects = kind == "write" and tenant.format > 2 and "replaces" in detail
    shape = _CORRECTION if corrects else DETAILS.get(kind)
    require_rule(shape is not None and fits(detail, shape), "the detail does not fit the kind")
    head = heads_of(memory).provenance
    require_rule((kind == "write") == (head is None), "the write comes first, and once")
    if head is None:
        return _written(detail, heads_of, tenant)

    before = head.state
    if kind == "outcome":
        total = before["sum"] + detail["outcome"]
        reweigh = weights.reweigh_in_format_1 if tenant.format == 1 else weights.reweigh
        weight = reweigh(before["weight"], total, detail["outcome"])
        return before | {"sum": total, "weight": weight}
    if kind == "reembed":
        return before | detail
    if kind == "erase":
        ordered = detail["order"] == erase_order(tenant.name, memory)
        require_rule(ordered and tenant.authorises(detail), "the owner did not order this erasure")
        return before | {"life": "erased"}

    if kind == "reinstate":
        require_rule(tenant.format > 1, "format 1 has no such kind")
        require_rule(before["life"] == "retired", "the memory is not retired")
        held = [label_of(heads_of(each)) in QUARANTINED for each in (memory, detail["successor"])]
        require_rule(held == [False, True], "only a sound memory replaces a quarantined one")
        return before | {"life": "current"}

    for_good = kind == "retire" and tenant.format > 1  # `require_superseded` has the rest
    require_rule(before["life"] == "current" or for_good, "the memory is already retired")
    if kind == "supersede":
        successor = heads_of(detail["successor"])
        require_rule(detail["successor"] != memory, "a memory cannot supersede itself")
        require_rule(status_of(successor) == "stored", "the successor is not recallable")
        require_rule(_trusted(successor, before["trust"], tenant), "the successor is less trusted")
    return before | {"life": "retired"}


def _written(detail: Json, heads_of: HeadsOf, tenant: Tenant) -> Json:
    for parent in detail["derived_from"]:
        require_rule(
            _trusted(heads_of(parent), detail["trust"], tenant), "a parent is less trusted"
        )
    state = {name: detail[name] for name in ("content", "embedding", "trust")}
    if replaced := detail.get("replaces"):
        old = heads_of(replaced)
        before = old.provenance.state if old.provenance else {}
        require_rule(status_of(old) == "stored", "the memory that it replaces is not recallable")
        require_rule(trust.at_least(detail["trust"], before["trust"]), "it is less trusted")
        state["line"] = before.get("line", replaced)
    return state | {"weight": weights.FIRST, "sum": 0, "life": "current"}


def successor_after(kind: str, detail: Json, before: str | None) -> str | None:
    """The memory that this one stands superseded by, after an entry about it."""
    if kind == "supersede":
        return str(detail["successor"])
    return None if kind in ("retire", "reinstate", "erase") else before


def successor_in(history: Iterable[Json]) -> str | None:
    successor = None
    for event in history:
        successor = successor_after(event["kind"], event["detail"], successor)
    return successor


def require_superseded(detail: Json, successor: str | None) -> None:
    """What was retired on purpose stays so, and only its successor's fall brings a memory back."""
    require_rule(successor is not None, "the memory is already retired for good")
    require_rule(detail.get("successor", successor) == successor, "that is not its successor")


def erase_order(tenant: str, memory: str) -> Json:
    return {"tenant": tenant, "kind": "erase", "memory": memory}


def _trusted(heads: Heads, level: str, tenant: Tenant) -> bool:
    order = trust.LEVELS if tenant.format > 2 else trust.LEVELS_BEFORE_FORMAT_3
    head = heads.provenance
    return head is not None and trust.at_least(head.state["trust"], level, order)
