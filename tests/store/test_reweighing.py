"""Outcomes that skip the queue give what the queue would, and no right that it would not."""

import errno
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from memfw import Denied, Tampered, Unavailable
from memfw.housekeeper.sequencer import Sequencer
from tests.support import ATTACK, one


@pytest.fixture
def unqueued(monkeypatch):
    return lambda store: monkeypatch.setattr(store, "_submit", None)


@pytest.mark.parametrize("count", [1, 250])
def test_they_need_no_request_and_name_the_login(tenant, store, unqueued, count):
    written = store.remember_many([{"text": "Tea is at four.", "key": "tea"}, {"text": ATTACK}])
    store.remember("Tea is at five.", source="user", key="tea")
    restarted = tenant.connect()
    for client in (store, restarted):
        unqueued(client)
        answers = client.outcome_many([(each.id, 1) for each in written] * count)
        assert answers == [client.get(each.id) for each in written] * count
    events = store.history(written[1].id)[2:]
    assert [(each.kind, each.by) for each in events] == [
        ("outcome", f"{tenant.name}_app")
    ] * 2 * count
    assert answers[1].text is None
    assert store.verify().ok


def test_a_batch_counts_wholly_or_not_at_all(tenant, store):
    sound, altered = store.remember_many([{"text": "Tea is at four."}, {"text": "Bring cake."}])
    tenant.tamper("UPDATE memfw.contents SET text = 'x' WHERE memory = %s", altered.id)
    with pytest.raises(Tampered):
        store.outcome_many([(sound.id, 1)] * 250 + [(altered.id, 1)])
    assert store.get(sound.id) == sound
    assert store.outcome(sound.id, 1).weight == 1.165


def test_the_ceiling_holds(tenant, store):
    memory = store.remember("Tea is at four.", source="user")
    tenant.tamper("UPDATE memfw.logins SET ceiling = 'agent' WHERE {mine} AND role = 'app'")
    with pytest.raises(Denied, match="ceiling"):
        store.outcome(memory.id, 1)
    assert store.get(memory.id) == memory


@pytest.mark.parametrize(
    ("kind", "detail", "by", "taken"),
    [
        ("outcome", {"outcome": 1}, "app", True),
        ("outcome", {"outcome": 1}, "reviewer", False),
        ("review", {"label": "poison_refuted", "exemplars": None}, "app", False),
        ("retire", {}, "app", False),
    ],
)
def test_only_its_own_outcomes_come_this_way(tenant, store, kind, detail, by, taken):
    memory = str(store.remember(ATTACK).id)
    store.checkpoint()
    appender = store._housekeeper._appender
    log = Sequencer(None, appender._keyring, appender._state)
    log.used |= appender._held
    root = log.tree.root.hex()
    log.append(kind, memory, detail, by=f"{tenant.name}_{by}")
    answer = one(
        tenant.sql("app"), "SELECT memfw_internal.reweigh(%s, %s, '[]')", root, log.take_rows()
    )
    assert (answer is not None) == (len(store.history(memory)) == 3) == taken
    assert "attacker" not in (answer or "")


def test_several_housekeepers_lose_and_repeat_none(tenant, store):
    memory = store.remember("Tea is at four.").id

    def report(client):
        for number in range(25):
            client.outcome(memory, 1)
            client.outcome(memory, -1, once=f"turn {number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(report, [store, store, tenant.connect()]))
    outcomes = [event.detail["outcome"] for event in store.history(memory)[2:]]
    assert (outcomes.count(1), outcomes.count(-1)) == (75, 25)
    assert store.verify().ok


def test_a_token_in_an_open_transaction_holds_up_no_other_change(tenant, store):
    first, second = store.remember_many([{"text": "Tea is at four."}, {"text": "Bring cake."}])
    app = tenant.sql("app")
    with app.transaction():
        app.execute("SELECT memfw.outcome(%s, 1, once => 'turn')", [first.id])
        rows = [{"id": str(first.id), "outcome": 1, "once": "turn"}]
        assert not store._housekeeper.reweigh(store._database, store._login, rows)
        assert store.retire(second.id).status == "retired"
    assert store.outcome(first.id, 1, once="turn").weight == 1.165


def test_none_is_signed_while_the_checkpoint_cannot_be_kept(tenant, store, monkeypatch):
    first, second = store.remember_many([{"text": "Tea is at four."}, {"text": "Bring cake."}])
    store.checkpoint()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, suppress(Unavailable):
        patch.setattr("memfw._core.proofs.log_verifier.write_private", full)
        with suppress(Unavailable):
            store.retire(second.id)
        store.outcome(first.id, 1)
    assert one(tenant.sql("app"), "SELECT weight FROM memfw.get(%s)", first.id) == 1
