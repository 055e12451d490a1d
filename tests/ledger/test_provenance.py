"""The rules of a memory's provenance chain."""

from itertools import product

import pytest
from nacl.signing import SigningKey

from memfw_pl.ledger import provenance
from memfw_pl.ledger.entry import Head, Heads
from memfw_pl.ledger.tenant import Tenant, order_message
from memfw_pl.ledger.violation import Violation

ROOT = SigningKey(bytes(32))
TENANT = Tenant.pinned("acme", bytes(ROOT.verify_key).hex())
ONE, TWO = (f"00000000-0000-0000-0000-00000000000{digit}" for digit in "12")
GIVEN = {"content": "c" * 64, "embedding": "e" * 64, "trust": "agent"}
WRITE = GIVEN | {"derived_from": []}
FRESH = GIVEN | {"weight": 1000, "sum": 0, "life": "current"}


def memory(label="unverified", **state):
    return Heads(Head("", 0, FRESH | state), label and Head("", 0, {"label": label}))


def move(kind, detail, one=None, two=None, format=1):
    heads = {ONE: one or Heads(), TWO: two or Heads()}
    return provenance.next_state(kind, detail, ONE, heads.get, TENANT.in_format(format))


def erasure(key=ROOT, **changes):
    order = {"tenant": "acme", "kind": "erase", "memory": ONE} | changes
    return {"order": order, "signature": key.sign(order_message(order)).signature.hex()}


def test_the_write_comes_first_and_once():
    assert move("write", WRITE) == FRESH
    with pytest.raises(Violation, match="first, and once"):
        move("write", WRITE, memory())
    with pytest.raises(Violation, match="first, and once"):
        move("retire", {})


@pytest.mark.parametrize(
    ("kind", "detail", "change"),
    [
        ("outcome", {"outcome": 1}, {"weight": 1165, "sum": 1}),
        ("outcome", {"outcome": -1}, {"weight": 859, "sum": -1}),
        ("reembed", {"embedding": "f" * 64}, {"embedding": "f" * 64}),
        ("retire", {}, {"life": "retired"}),
        ("supersede", {"successor": TWO}, {"life": "retired"}),
        ("erase", erasure(), {"life": "erased"}),
    ],
)
def test_an_entry_changes_only_its_own_fields(kind, detail, change):
    assert move(kind, detail, memory(), memory()) == FRESH | change
    with pytest.raises(Violation, match="does not fit"):
        move(kind, detail | {"trust": "user"}, memory(), memory())


@pytest.mark.parametrize("outcome", [0, 2, True, "1"])
def test_an_outcome_is_one_or_minus_one(outcome):
    with pytest.raises(Violation, match="does not fit"):
        move("outcome", {"outcome": outcome}, memory())


@pytest.mark.parametrize(
    ("format", "middle"), [(2, ("agent", "tool_unverified")), (3, ("tool_unverified", "agent"))]
)
def test_a_parent_and_a_successor_are_at_least_as_trusted_by_their_formats_order(format, middle):
    levels = "external", *middle, "tool_verified", "user"
    for (rank, level), (other_rank, other) in product(enumerate(levels), repeat=2):
        for kind, detail, one in [
            ("write", WRITE | {"trust": level, "derived_from": [TWO]}, None),
            ("supersede", {"successor": TWO}, memory(trust=level)),
        ]:
            if other_rank >= rank:
                assert move(kind, detail, one, memory(trust=other), format)["trust"] == level
            else:
                with pytest.raises(Violation, match="less trusted"):
                    move(kind, detail, one, memory(trust=other), format)


@pytest.mark.parametrize(
    ("successor", "status"),
    [
        (Heads(), "pending"),
        (memory(None), "pending"),
        (memory("poison_likely"), "quarantined"),
        (memory("poison_confirmed"), "quarantined"),
        (memory(life="retired"), "retired"),
        (memory("poison_likely", life="erased"), "erased"),
    ],
)
def test_only_a_stored_memory_supersedes(successor, status):
    assert provenance.status_of(successor) == status
    with pytest.raises(Violation, match="not recallable"):
        move("supersede", {"successor": TWO}, memory(), successor)


def test_a_memory_is_retired_once_and_not_in_favour_of_itself():
    with pytest.raises(Violation, match="already retired"):
        move("retire", {}, memory(life="retired"))
    with pytest.raises(Violation, match="itself"):
        move("supersede", {"successor": ONE}, memory())


@pytest.mark.parametrize(
    "detail", [erasure(SigningKey(b"\1" * 32)), erasure(memory=TWO), erasure(tenant="other")]
)
def test_erasure_needs_the_owners_order_for_this_memory(detail):
    with pytest.raises(Violation, match="did not order"):
        move("erase", detail, memory())


def test_a_correction_joins_the_line_of_what_it_replaces():
    correction = WRITE | {"replaces": TWO}
    assert move("write", correction, two=memory(), format=3)["line"] == TWO
    assert move("write", correction, two=memory(line="first"), format=3)["line"] == "first"
    for old, format in [
        (memory(), 2),
        (Heads(), 3),
        (memory(trust="user"), 3),
        (memory(life="retired"), 3),
        (memory("poison_likely"), 3),
    ]:
        with pytest.raises(Violation):
            move("write", correction, two=old, format=format)
