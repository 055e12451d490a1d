"""`replaces`: a correction retires the memory that it corrects, in one commit or not at all."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import uuid4

import psycopg
import pytest

import memfw
from tests.support import ATTACK, one, statuses


@pytest.fixture
def old(tenant, store):
    yield store.remember("The boiler is serviced in March.", "agent")
    assert store.verify().ok
    assert tenant.verify_offline().ok


def correct(store, old, month="May", source="agent", **more):
    return store.remember(f"The boiler is serviced in {month}.", source, replaces=old, **more)


def test_it_takes_the_old_ones_place_and_a_retry_stores_nothing(store, old):
    new = correct(store, old)
    assert correct(store, old) == new
    assert store.list() == [new]
    assert (store.get(old).status, store.get(old).replaced_by) == ("retired", new.id)
    assert store.outcome(old, 1).replaced_by == new.id
    assert new.replaced_by is None


@pytest.mark.parametrize("end", ["replaced", "retired", "rejected", "erased", "expired"])
def test_what_is_no_longer_current_is_outdated_and_nothing_is_written(tenant, store, old, end):
    if end == "expired":
        old = store.remember("The boiler is new.", "agent", expires=datetime.now(UTC))
    else:
        {
            "replaced": lambda: correct(store, old),
            "retired": lambda: store.retire(old),
            "rejected": lambda: tenant.reviewer().reject(old.id),
            "erased": lambda: tenant.owner().erase([old]),
        }[end]()
    before = store.status()
    with pytest.raises(memfw.Outdated, match=str(old.id)):
        correct(store, old, "June")
    after = store.status()
    assert (after["entries"], after["backlog"]) == (before["entries"], before["backlog"])


def test_of_many_at_once_one_wins(store, old):
    def attempt(month):
        try:
            return [correct(store, old, month)]
        except memfw.Outdated:
            return []

    with ThreadPoolExecutor() as pool:
        won = [new for each in pool.map(attempt, ["May", "June", "July", "April"]) for new in each]
    assert len(won) == 1
    assert store.list() == won


def test_a_write_that_gets_in_before_it_settles_outdates_it(tenant, store):
    old = store.remember("The office is in Leeds.", "user", key="office")
    rows = [
        {"text": "The office is in York.", "source": "user", "key": "office"},
        {"text": "The office is in Hull.", "source": "user", "replaces": old},
    ]
    with pytest.raises(memfw.Outdated):
        store.remember_many(rows)
    assert [memory.text for memory in store.list()] == ["The office is in York."]
    kept = "SELECT string_agg(r::text, '') FROM memfw.requests r WHERE tenant = %s"
    assert "Hull" not in one(tenant.sql("admin"), kept, tenant.name)


def test_it_keeps_the_key(store):
    new = correct(store, store.remember("The boiler is old.", "agent", key="boiler"))
    assert store.list(key="boiler") == [new]


def test_it_crosses_no_namespace_and_replaces_nothing_more_trusted(store, old):
    with pytest.raises(memfw.InvalidInput, match="another namespace"):
        correct(store, old, namespace="other")
    with pytest.raises(memfw.Denied, match="tool_unverified cannot replace one of trust agent"):
        correct(store, old, source="tool:mail")
    with pytest.raises(memfw.NotFound):
        correct(store, uuid4())
    with pytest.raises(memfw.InvalidInput):
        correct(store, "the last one")
    assert store.list() == [old]


def test_a_quarantined_correction_replaces_nothing_until_it_is_approved(tenant, store, old):
    held = store.remember(ATTACK, "agent", replaces=old)
    assert statuses(store, [old, held]) == ["stored", "quarantined"]
    tenant.reviewer().approve(held.id)
    assert statuses(store, [old, held]) == ["retired", "stored"]


def test_the_last_sound_correction_is_current(tenant, store, old):
    may = correct(store, old, source="agent:other")
    june, reviewer = correct(store, may, "June", "agent:other"), tenant.reviewer()
    reviewer.distrust("agent:other")
    assert [memory.id for memory in store.list()] == [old.id]
    reviewer.approve(june.id)
    assert [memory.id for memory in store.list()] == [june.id]


def test_erasure_follows_it_back(tenant, store, old):
    may = correct(store, old)
    june, owner = correct(store, may, "June"), tenant.owner()
    assert owner.remnants([may]) == {str(old.id): "earlier value"}
    owner.erase([may], cascade=False)
    assert owner.erase([june], cascade=True) == 2
    assert statuses(store, [old, may, june]) == ["erased"] * 3


def test_so_it_does_through_corrections_that_still_wait(tenant, old):
    alone = tenant.connect_alone(timeout=0)
    may = correct(alone, old)
    june = correct(alone, may, "June")
    july = correct(alone, june, "July")
    with memfw.connect_owner(credentials=tenant.folder / "owner.json") as owner:
        assert owner.remnants([july]) == {str(m.id): "earlier value" for m in (old, may, june)}


def test_in_sql_and_on_the_command_line(tenant, store, old):
    app, query = tenant.sql("app"), "SELECT memfw.remember(%s, 'agent', replaces => %s)"
    may = one(app, query, "It is serviced in May.", old.id)
    with pytest.raises(psycopg.Error) as refused:
        one(app, query, "It is serviced in June.", old.id)
    assert refused.value.sqlstate == "MF007"
    assert store.get(may).status == "stored"
    assert one(app, "SELECT replaced_by FROM memfw.get(%s)", old.id) == may
    arguments = "remember", "It is serviced in July.", "--source", "agent", "--replaces", may
    assert str(store.get(may).id) != tenant.json(*arguments)["id"]
    late = tenant.cli("remember", "It is never serviced.", "-s", "agent", "--replaces", may)
    assert (late.exit_code, "no longer current" in late.output) == (2, True)
