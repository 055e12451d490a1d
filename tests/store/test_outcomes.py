"""An outcome counts once, and its caller learns what became of it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import memfw
from memfw.cli import main
from tests.support import one, wait_until


def counted(store, memory):
    return [event.detail["outcome"] for event in store.history(memory) if event.kind == "outcome"]


def test_balanced_outcomes_leave_the_weight_at_one(tenant, store):
    for n, outcomes in enumerate(([1, -1] * 8, ["bad", "good"] * 8, [1] * 10 + [-1] * 10)):
        memory = store.remember(f"Room {n} has a printer.")
        assert store.outcome_many([(memory, each) for each in outcomes])[-1].weight == 1
    assert store.verify().ok
    assert tenant.verify_offline().ok


def test_a_token_counts_once_for_each_memory_by_every_way_in(tenant, store):
    tea, cake = store.remember_many([{"text": "Sam drinks tea."}, {"text": "Kim bakes cake."}])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: store.outcome(tea, "good", once="turn 1"), range(4))
        assert {memory.weight for memory in results} == {1.165}
    app = tenant.sql("app")
    one(app, "SELECT memfw.outcome(%s, 'bad', once => 'turn 1')", tea.id)
    assert tenant.json("outcome", tea.id, "good", "--once", "turn 1")["weight"] == 1.165
    assert store.outcome(cake, 1, once="turn 1").weight == 1.165
    one(app, "SELECT memfw.outcome(%s, 'bad', once => 'turn 2')", tea.id)
    assert counted(store, tea) == [1, -1]

    for outcome, once in (
        ("great", None),
        (True, None),
        ([], None),
        (1, ""),
        (1, 5),
        (1, "x" * 513),
    ):
        with pytest.raises(memfw.InvalidInput, match=r"outcome|once"):
            store.outcome(tea, outcome, once)
    tenant.owner().erase([tea.id])
    left = "SELECT array_agg(memory) FROM memfw.counted WHERE tenant = %s"
    assert one(tenant.sql("admin"), left, tenant.name) == [cake.id]
    with pytest.raises(memfw.NotFound, match="erased"):
        store.outcome(tea, 1)


@pytest.mark.parametrize("settled", [False, True])
def test_the_client_retries_a_dropped_connection_and_counts_once(tenant, monkeypatch, settled):
    memory, keeper = tenant.connect().remember("Sam drinks tea."), tenant.housekeeper()
    store = tenant.connect_alone()
    wait = store._wait

    def dropped(_):
        monkeypatch.setattr(store, "_wait", lambda ids: keeper.catch_up() and wait(ids))
        if settled:
            keeper.catch_up()
        store._database.value("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(store, "_wait", dropped)
    assert store.outcome(memory, 1).weight == 1.165
    assert counted(store, memory) == [1]


def test_resetting_statistics_does_not_fail_a_waiting_write(tenant):
    store = tenant.connect_alone(timeout=60)
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(store.remember, "Sam drinks tea.")
        wait_until(lambda: store.status()["backlog"]["waiting"])
        tenant.sql("admin").execute("SELECT pg_stat_reset_shared('bgwriter')")
        tenant.housekeeper().catch_up()
        assert write.result().status == "stored"


def test_one_altered_memory_stops_a_whole_batch_and_spends_no_token(tenant, store):
    sound, altered = store.remember_many([{"text": "Sam drinks tea."}, {"text": "Kim bakes."}])
    change = "UPDATE memfw.memories SET weight = %s WHERE {mine} AND memory = %s"
    tenant.tamper(change, 3000, altered.id)
    with pytest.raises(memfw.Tampered):
        store.outcome_many([(sound, 1), (altered, 1)])
    assert counted(store, sound) == []
    with pytest.raises(memfw.Tampered):
        store.outcome(altered, 1, once="turn 1")
    tenant.tamper(change, 1000, altered.id)
    assert store.outcome(altered, 1, once="turn 1").weight == 1.165


def test_a_change_that_no_housekeeper_answers_is_pending(tenant, store, monkeypatch):
    memory, alone = store.remember("Sam drinks tea."), tenant.connect_alone(timeout=0)
    assert alone.outcome(memory, 1, once="a").status == "pending"
    assert alone.retire(memory).status == "pending"
    monkeypatch.setattr(memfw, "connect", lambda **_: alone)
    monkeypatch.setattr(alone, "close", lambda: None)
    for command in (["retire", str(memory.id)], ["outcome", str(memory.id), "good", "--once", "a"]):
        result = CliRunner().invoke(main, command)
        assert (result.exit_code, result.stdout.split()[0]) == (3, "pending")
    assert (store.get(memory).status, store.get(memory).weight) == ("retired", 1.165)


@pytest.mark.parametrize("content", [b"", b"\0" * 64, b"memfw/"])
def test_a_damaged_checkpoint_file_is_named_and_nothing_is_filed(store, home, content):
    memory = store.remember("Sam drinks tea.")
    store.checkpoint()
    (file,) = (home / "checkpoints").glob("t*")
    file.write_bytes(content)
    for call in (lambda: store.remember("Kim bakes."), lambda: store.retire(memory), store.list):
        with pytest.raises(memfw.Tampered, match=f"{file.name} is .* delete the file"):
            call()
    file.unlink()
    assert [each.id for each in store.list()] == [memory.id]
