"""The rules of a memory's provenance chain."""

import math

from .chains import Memories
from .encoding import Object
from .epistemic import QUARANTINED
from .report import rule
from .shapes import TRUST_BEFORE_FORMAT_3, TRUST_LEVELS, hex32, list_of, one_of, record, trust, uuid
from .tenant import SIGNED_ORDER, Tenant

_WRITTEN = {"content": hex32, "embedding": hex32, "trust": trust, "derived_from": list_of(uuid)}
CORRECTION = record(**_WRITTEN, replaces=uuid)
DETAILS = {
    "write": record(**_WRITTEN),
    "outcome": record(outcome=one_of(1, -1)),
    "supersede": record(successor=uuid),
    "reinstate": record(successor=uuid),
    "retire": record(),
    "reembed": record(embedding=hex32),
    "erase": SIGNED_ORDER,
}


def next_state(entry: Object, state: Object, memories: Memories, tenant: Tenant) -> Object:
    """The state that an entry must record. `state` is the chain's so far, empty at its start."""
    kind, detail = entry["kind"], entry["detail"]
    rule(kind in DETAILS, "unknown kind of provenance entry")
    corrects = kind == "write" and entry["v"] > 2 and CORRECTION(detail)
    rule(corrects or DETAILS[kind](detail), "the detail does not fit the kind")
    rule((kind == "write") == (not state), "a write comes first, and only once")
    rule(state.get("life") != "erased", "the memory was erased")

    match kind:
        case "write":
            return _write(detail, memories, tenant)
        case "outcome":
            total = state["sum"] + detail["outcome"]
            move = _move_in_format_1 if entry["v"] == 1 else _move
            weight = round(move(state["weight"], total, detail["outcome"]))
            return state | {"sum": total, "weight": min(3000, max(100, weight))}
        case "reinstate":
            rule(entry["v"] > 1, "format 1 has no such kind")
            successor = memories.successors.get(entry["memory"])
            rule(successor == detail["successor"], "it does not stand superseded by that memory")
            rule(memories.label(detail["successor"]) in QUARANTINED, "the successor is sound")
            rule(memories.label(entry["memory"]) not in QUARANTINED, "the memory is quarantined")
            return state | {"life": "current"}
        case "retire" if entry["v"] > 1 and entry["memory"] in memories.successors:
            return state
        case "supersede" | "retire":
            rule(state["life"] == "current", "the memory is not current")
            if kind == "supersede":
                rule(detail["successor"] != entry["memory"], "a memory cannot supersede itself")
                newer = _stored(detail["successor"], "the successor", memories)
                rule(_as_trusted(newer, state, tenant), "the successor is less trusted")
            return state | {"life": "retired"}
        case "reembed":
            return state | {"embedding": detail["embedding"]}
        case _:
            order = {"tenant": tenant.name, "kind": "erase", "memory": entry["memory"]}
            rule(detail["order"] == order, "the order is not to erase this memory")
            ordered = tenant.ordered(detail) or tenant.ordered(detail, "eraser")
            rule(ordered, "the root key did not sign the order, nor did an eraser")
            return state | {"life": "erased"}


def _write(detail: Object, memories: Memories, tenant: Tenant) -> Object:
    rule(tenant.policy, "there is no policy yet")
    for source in detail["derived_from"]:
        origin = memories.provenance[source].state
        rule(origin, "it derives from an unknown memory")
        rule(_as_trusted(origin, detail, tenant), "it derives from a less trusted memory")
    state = {key: detail[key] for key in ("content", "embedding", "trust")}
    if "replaces" in detail:
        replaced = _stored(detail["replaces"], "what it replaces", memories)
        rule(_as_trusted(detail, replaced, tenant), "it replaces a more trusted memory")
        state["line"] = replaced.get("line", detail["replaces"])
    return state | {"weight": 1000, "sum": 0, "life": "current"}


def _move(weight: int, total: int, outcome: int) -> float:
    wanted = total * math.tanh(1) - math.log(weight / 1000) / 0.2
    j = outcome * min(1, max(0.05, outcome * wanted))
    return weight * math.exp(0.2 * j)


def _move_in_format_1(weight: int, total: int, outcome: int) -> float:
    j = math.tanh(total)
    return weight if j * outcome < 0 else weight * math.exp(0.2 * j)


def _stored(memory: str, role: str, memories: Memories) -> Object:
    """The state of a memory that must be current, labelled and not quarantined."""
    state, label = memories.provenance[memory].state, memories.label(memory)
    rule(state.get("life") == "current", f"{role} is not current")
    rule(label is not None, f"{role} has no label")
    rule(label not in QUARANTINED, f"{role} is quarantined")
    return state


def _as_trusted(one: Object, other: Object, tenant: Tenant) -> bool:
    order = TRUST_LEVELS if tenant.format > 2 else TRUST_BEFORE_FORMAT_3
    return order.index(one["trust"]) >= order.index(other["trust"])
