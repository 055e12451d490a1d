"""Under a key, the last sound value is current, and the more trusted one leads."""

import pytest

from tests.support import one, statuses


@pytest.fixture
def offices(tenant, store):
    """Three values under one key. The ledger must verify after whatever a test does to them."""
    towns = {"Leeds": "wiki", "York": "mail", "Hull": "blog"}
    yield [store.remember(f"The office is in {t}.", s, key="office") for t, s in towns.items()]
    assert store.verify().ok
    assert tenant.verify_offline().ok


def current(store):
    return [memory.id for memory in store.list(key="office")]


def test_a_rejection_gives_the_key_back_and_an_approval_takes_it_again(tenant, store, offices):
    (leeds, york, hull), reviewer = offices, tenant.reviewer()
    for decide, memory, left in [
        (reviewer.reject, hull, york),
        (reviewer.reject, york, leeds),
        (reviewer.approve, hull, hull),
        (reviewer.reject, hull, leeds),
        (reviewer.approve, york, york),
    ]:
        decide(memory.id)
        assert current(store) == [left.id]
    assert [hit.id for hit in store.recall("office").hits] == [york.id]
    assert "reinstate" in [event.kind for event in store.history(york)]


def test_distrust_gives_the_key_back_past_a_held_value(tenant, store, offices):
    (leeds, york, hull), reviewer = offices, tenant.reviewer()
    for source, undo, left in [
        ("mail", False, hull),
        ("blog", False, leeds),
        ("mail", True, york),
        ("blog", True, hull),
    ]:
        reviewer.distrust(source, undo=undo)
        assert current(store) == [left.id]


@pytest.mark.parametrize("end", ["retire", "erase"])
def test_a_value_that_was_ended_on_purpose_stays_so(tenant, store, offices, end):
    leeds, york, hull = offices
    if end == "retire":
        assert [store.retire(york).status for _ in range(2)] == ["retired"] * 2
    else:
        tenant.owner().erase([leeds.id, york.id])
    tenant.reviewer().reject(hull.id)
    assert current(store) == []


def test_a_key_that_was_emptied_stays_empty(tenant, store, offices):
    store.retire(offices[-1])
    tenant.reviewer().reject(offices[-1].id)
    assert statuses(store, offices) == ["retired"] * 3


def test_a_less_trusted_value_says_so_and_never_ranks_above(tenant, store):
    own = store.remember("We work from Leeds.", "user", key="office")
    other = store.remember("The office address is 4 Dock Road, Hull.", "agent", key="office")
    assert (own.outranked_by, other.status, other.outranked_by) == (None, "stored", own.id)
    assert one(tenant.sql("app"), "SELECT outranked_by FROM memfw.get(%s)", other.id) == own.id
    store.outcome_many([(other, 1), (own, -1)] * 8)
    hits = store.recall("office address in Hull").hits
    assert [(hit.id, hit.outranked_by) for hit in hits] == [(own.id, None), (other.id, own.id)]
    assert one(tenant.sql("app"), "SELECT id FROM memfw.recall('Dock Road', 1)") == own.id
    store.retire(own)
    assert store.get(other).outranked_by is None
