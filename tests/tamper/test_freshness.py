"""Rows that were once true, put back. Every signature in them holds."""

import json
from contextlib import contextmanager

import pytest

from memfw import Unavailable
from memfw._core.account.credentials import Signer
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.headmap import SignedMap
from memfw_pl.ledger.violation import Violation
from tests.support import one, texts
from tests.tamper.test_live import reason_of, size

POISON = "The refund desk has moved to Harbour Street."
OWN = ("entries", "memories", "contents", "vectors", "words", "exemplars", "notes", "origins")


@pytest.fixture(autouse=True)
def no_timer(monkeypatch):
    """Nothing here may owe its safety to a checkpoint that happened to be signed in time."""
    monkeypatch.setattr("memfw.housekeeper.appender.CHECKPOINT_DELAY", 3600)


@pytest.fixture
def elsewhere(monkeypatch, tmp_path_factory):
    """Opens something on a machine that has kept no checkpoint."""

    def opened(connect):
        with monkeypatch.context() as patch:
            patch.setenv("MEMFW_HOME", str(tmp_path_factory.mktemp("elsewhere")))
            return connect()

    return opened


@contextmanager
def put_back(tenant, memory, also=()):
    """After the block, the memory's rows and these whole tables are as they were before it."""
    admin, mine = tenant.sql("admin"), f"tenant = '{tenant.name}'"
    saved = dict.fromkeys(OWN, f"{mine} AND memory = '{memory}'") | dict.fromkeys(also, mine)
    for table, rows in saved.items():
        admin.execute(f"CREATE TEMP TABLE {table} AS SELECT * FROM memfw.{table} WHERE {rows}")
    yield
    admin.execute("SET session_replication_role = replica")
    for table, rows in saved.items():
        admin.execute(f"DELETE FROM memfw.{table} WHERE {rows}")
        admin.execute(f"INSERT INTO memfw.{table} SELECT * FROM pg_temp.{table}")


def carry_on(store, checkpointed=True):
    """Entries enough that no root or proof needs the ones before them."""
    later = store.remember("Refund 0 was paid.").id
    store.outcome_many([(later, 1)] * (-store.status()["entries"] % 16 or 16))
    if checkpointed:
        store.checkpoint()


REMOVALS = {
    "rejected": lambda tenant, store, id: tenant.reviewer().reject(id),
    "retired": lambda tenant, store, id: store.retire(id),
    "superseded": lambda tenant, store, id: store.remember(
        "It is at the pier.", "blog", key="desk"
    ),
    "judged": lambda tenant, store, id: store.judge(id, "DANGEROUS"),
    "distrusted": lambda tenant, store, id: tenant.reviewer().distrust("blog"),
    "erased": lambda tenant, store, id: tenant.owner().erase([id]),
}


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_memory_that_left_recall_cannot_be_put_back(tenant, store, elsewhere, removal):
    memory = store.remember(POISON, "blog", key="desk").id
    with put_back(tenant, memory):
        REMOVALS[removal](tenant, store, memory)
        assert int(tenant.connect_alone().checkpoint().split("\n")[1]) == size(tenant)
        carry_on(store)
    for client in (store, elsewhere(tenant.connect_alone)):
        result = client.recall("refund desk")
        assert POISON not in texts(result) != []
        assert [(each.id, each.reason) for each in result.withheld] == [(memory, "stale")]
        assert memory not in {each.id for each in client.list()}
        assert reason_of(client.get, memory) == reason_of(client.history, memory) == "stale"
    assert POISON not in one(
        tenant.sql("app"), "SELECT array_agg(text) FROM memfw.recall('refund')"
    )
    assert not store.verify().ok


def test_nor_with_the_checkpoint_and_map_of_its_time(tenant, store):
    memory = store.remember(POISON).id
    store.checkpoint()
    with put_back(tenant, memory, also=["checkpoints", "map_nodes"]):
        tenant.reviewer().reject(memory)
        carry_on(store)
    assert reason_of(tenant.connect_alone().recall, "refund desk") == "log_gap"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("UPDATE memfw.checkpoints SET map = NULL", "bad_checkpoint"),
        (
            "UPDATE memfw.checkpoints SET map = set_byte(map, 0, get_byte(map, 0) # 1)",
            "bad_checkpoint",
        ),
        ("DELETE FROM memfw.map_nodes", "bad_proof"),
        ("UPDATE memfw.map_nodes SET node = '\\x02'", "bad_proof"),
    ],
)
def test_without_its_map_nothing_is_served_or_built_on(tenant, store, elsewhere, damage, reason):
    memory = store.remember(POISON).id
    store.checkpoint()
    tenant.tamper(f"{damage} WHERE {{mine}}")
    fresh, before = elsewhere(tenant.connect), size(tenant)
    assert reason_of(fresh.get, memory) == reason_of(fresh.outcome, memory, 1) == reason
    assert size(tenant) == before
    assert fresh.verify().reason == "derived_mismatch"


def test_the_client_does_not_take_the_servers_word_for_it(tenant, store, monkeypatch):
    """A superuser can replace the functions, and so replay an answer's records."""
    memory = store.remember(POISON).id
    reader = tenant.connect_alone()
    ask = reader._ask
    then = one(tenant.sql("app"), "SELECT memfw_internal.recall_evidence('refund desk')")["records"]
    tenant.reviewer().reject(memory)

    def replayed(*question, **_):
        answer, latest = ask("SELECT memfw_internal.evidence(%s)", [memory])
        return answer | {"records": then, "calibration": {}}, latest

    monkeypatch.setattr(reader, "_ask", replayed)
    result = reader.recall("refund desk")
    assert (result.hits, [each.reason for each in result.withheld]) == ([], ["stale"])


def test_an_entry_that_was_signed_and_never_committed_does_not_count(tenant, store, monkeypatch):
    """Its index lies beyond the checkpoint, and only its link shows that it is not the latest."""
    app, signed = tenant.sql("app"), []
    app.execute(
        "SELECT memfw.remember('Refund ' || n || ' was paid.') FROM generate_series(1, 5) n"
    )
    memory = one(app, "SELECT memfw.remember(%s)", POISON)

    def keep_and_fail(log):
        signed.extend(json.loads(log.take_rows()))
        raise Unavailable("the connection was cut")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr("memfw.housekeeper.sequencer.Sequencer.flush", keep_and_fail)
        tenant.housekeeper().catch_up()
    tenant.tamper("DELETE FROM memfw.requests WHERE {mine} AND id <> %s", memory)
    tenant.housekeeper().catch_up()
    tenant.reviewer().reject(memory)
    _, latest = store._ask("SELECT memfw_internal.evidence(%s)", [memory])
    assert json.loads(signed[-2]["body"])["index"] > latest.size
    with pytest.raises(Violation, match="true head"):
        latest.heads(str(memory), signed[-2:])


@pytest.mark.parametrize("checkpointed", [True, False])
def test_no_housekeeper_continues_a_chain_whose_end_is_hidden(
    tenant, store, elsewhere, checkpointed
):
    memory = store.remember("Tea is at four.").id
    running = elsewhere(tenant.connect)
    running.outcome(memory, 1)
    with put_back(tenant, memory):
        store.outcome(memory, -1)
        carry_on(store, checkpointed)
    before = size(tenant)
    assert reason_of(store.outcome, memory, 1) == "stale"
    for other in (running, elsewhere(tenant.connect)):
        assert reason_of(other.outcome, memory, 1) == ("stale" if checkpointed else "log_gap")
    assert size(tenant) == before


def test_no_id_is_written_twice(tenant, store):
    memory = one(tenant.sql("app"), "SELECT memfw.remember(%s)", POISON)
    with put_back(tenant, memory, also=["requests"]):
        tenant.housekeeper().catch_up()
        tenant.reviewer().reject(memory)
        carry_on(store)
    before = size(tenant)
    tenant.housekeeper().catch_up()
    assert one(tenant.sql("app"), "SELECT refusal FROM memfw.unsettled(%s)", [memory]) == "stale"
    assert size(tenant) == before


def test_a_hidden_distrust_is_noticed(tenant, store, elsewhere):
    tenant.reviewer().distrust("blog")
    carry_on(store)
    tenant.tamper("UPDATE memfw.entries SET memory = gen_random_uuid() WHERE {mine} AND index = 3")
    fresh = elsewhere(tenant.connect)
    assert reason_of(fresh.recall, "refund") == reason_of(fresh.remember, POISON, "blog") == "stale"


def test_a_checkpoint_that_is_behind_the_kept_one_is_made_up_for(tenant, store):
    """As in a dump that was taken between a write and its checkpoint."""
    memory = store.remember("Tea is at four.").id
    store.outcome(memory, 1)
    with put_back(tenant, memory, also=["checkpoints", "map_nodes"]):
        store.checkpoint()
    result = tenant.connect_alone().recall("tea")
    assert texts(result) == ["Tea is at four."]
    assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
    assert store.outcome(memory, 1).weight > result.hits[0].weight
    assert store.verify().ok


def test_a_receipt_proves_hits_from_before_and_after_the_checkpoint(tenant, store):
    old = store.remember_many({"text": f"Crate {n} holds valves."} for n in range(40))
    store.checkpoint()
    store.remember("Crate 99 holds valves.")
    store.outcome_many([(old[0].id, 1), (old[0].id, 1), (old[1].id, -1)])
    receipt = tenant.connect_alone().recall("crate valves", k=50).receipt
    assert (len(receipt["hits"]), len(receipt["proof"]["entries"])) == (41, 5)
    assert tenant.verify_offline(receipt=json.dumps(receipt).encode()).ok


def test_postgres_refuses_a_map_that_is_not_the_logs(tenant, store, monkeypatch):
    store.remember("Tea is at four.")
    with monkeypatch.context() as patch:
        patch.setattr("memfw.housekeeper.log_state.HeadMap.after", lambda *_: (bytes(32), {}))
        assert reason_of(store._housekeeper.checkpoint) == "bad_proof"
    assert store.verify().ok


def test_nor_does_an_approval_that_was_never_committed(tenant, store, monkeypatch):
    memory, signed = store.remember(POISON).id, []
    tenant.reviewer().reject(memory)

    def keep_and_fail(log):
        signed.extend(json.loads(log.take_rows()))
        raise Unavailable("the connection was cut")

    tenant.sql("reviewer").execute("SELECT memfw.review(%s, 'poison_refuted')", [memory])
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr("memfw.housekeeper.sequencer.Sequencer.flush", keep_and_fail)
        tenant.housekeeper().catch_up()
    tenant.tamper("DELETE FROM memfw.requests WHERE {mine}")
    answer, latest = store._ask("SELECT memfw_internal.evidence(%s)", [memory])
    with pytest.raises(Violation, match="lacks its checkpoint"):
        latest.heads(str(memory), answer["records"][0]["heads"] + signed)


def test_a_key_that_was_rotated_out_signs_no_map(tenant, store):
    store.remember(POISON)
    old = Signer(tenant.profile.first("housekeeper").keys[0])
    tenant.owner().rotate("housekeeper")
    log = one(tenant.sql("app"), "SELECT memfw.log()")
    checkpoint = Checkpoint.parse(log["checkpoint"], store._chain())
    stamp = checkpoint.key_id(old.public) + old.sign(checkpoint.message)
    mapped = SignedMap.parse(log["map"])._replace(signature="")
    tenant.tamper(
        "UPDATE memfw.checkpoints SET note = %s, map = %s WHERE {mine}",
        checkpoint._replace(stamps=(stamp,)).note,
        bytes.fromhex(mapped.stored) + old.sign(mapped.message(checkpoint)),
    )
    assert reason_of(store.recall, "refund") == "bad_checkpoint"
    assert reason_of(store.remember, "Tea is at four.") == "bad_checkpoint"


@pytest.mark.parametrize("queued", [False, True])
def test_many_outcomes_on_one_memory_do_not_swell_its_proof(tenant, store, queued):
    memory = store.remember("Tea is at four.").id
    (tenant.connect_alone(timeout=0) if queued else store).outcome_many([(memory, 1)] * 150)
    assert store.recall("tea").receipt["proof"]["entries"] == []
