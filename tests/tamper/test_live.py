"""Committed changes, seen by real clients and housekeepers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memfw import Tampered
from memfw_pl.ledger.checkpoint import Checkpoint
from tests.support import one

TABLES = ("entries", "checkpoints", "map_nodes", "memories", "contents", "vectors")
TABLES += ("words", "namespaces", "origins")


def size(tenant):
    return one(tenant.sql("admin"), "SELECT memfw.log(%s)", tenant.name)["size"]


def backup(tenant):
    """Returns a function that puts the tenant's rows back as they are now."""
    admin, mine = tenant.sql("admin"), f"WHERE tenant = '{tenant.name}'"
    for table in TABLES:
        admin.execute(f"CREATE TEMP TABLE {table} AS SELECT * FROM memfw.{table} {mine}")

    def restore():
        admin.execute("SET session_replication_role = replica")
        for table in TABLES:
            admin.execute(f"DELETE FROM memfw.{table} {mine}")
            admin.execute(f"INSERT INTO memfw.{table} SELECT * FROM pg_temp.{table}")

    return restore


def reason_of(call, *arguments, **options):
    with pytest.raises(Tampered) as refusal:
        call(*arguments, **options)
    return refusal.value.reason


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("contents SET text = 'Tea is at five.'", "content_mismatch"),
        ("vectors SET embedding = embedding + embedding", "embedding_mismatch"),
        ("memories SET weight = 3000", "state_mismatch"),
    ],
)
def test_the_housekeeper_does_not_build_on_an_altered_memory(tenant, store, change, reason):
    memory = store.remember("Tea is at four.").id
    tenant.tamper(f"UPDATE memfw.{change} WHERE {{mine}}")
    before = size(tenant)
    assert reason_of(store.outcome, memory, 1) == reason
    assert reason_of(store.retire, memory) == reason
    assert reason_of(store.remember, "Bring cake.", derived_from=[memory]) == reason
    assert size(tenant) == before
    assert store.remember("Lunch is at noon.").status == "stored"


@pytest.mark.parametrize("reason", ["rollback", "fork"])
def test_a_log_behind_the_kept_checkpoint_is_loud(tenant, store, reason, monkeypatch, tmp_path):
    store.remember("Tea is at four.")
    store.checkpoint()
    restore = backup(tenant)
    store.remember("Lunch is at noon.")
    kept = store.checkpoint()
    restore()
    if reason == "fork":
        with monkeypatch.context() as patch:  # a housekeeper that never saw the lost entries
            patch.setenv("MEMFW_HOME", str(tmp_path))
            other = tenant.connect()
            other.remember("Lunch is cancelled.")
            other.checkpoint()
    before, reader = size(tenant), tenant.connect_alone(timeout=0)
    assert reason_of(reader.recall, "lunch") == reason
    assert reader.verify().reason == tenant.verify_offline(checkpoint=kept).reason == reason
    assert tenant.verify_offline().ok  # only the kept checkpoint shows it
    assert reason_of(store.remember, "Dinner is at eight.") == reason
    assert reason_of(tenant.housekeeper().settle) == reason
    assert size(tenant) == before


def test_the_housekeeper_misses_entries_that_no_checkpoint_covers(tenant, store, monkeypatch):
    monkeypatch.setattr("memfw.housekeeper.appender.CHECKPOINT_DELAY", 3600)
    restore = backup(tenant)
    store.remember("Tea is at four.")
    restore()
    assert reason_of(store.remember, "Lunch is at noon.") == "rollback"


def test_a_healthy_store_raises_no_alarm_while_it_is_written_to(tenant, store):
    owner, reader = tenant.owner(), tenant.connect_alone()

    def write(name):
        for number in range(10):
            memory = store.remember(f"{name} counts {number} boats.", key=name)
            store.outcome(memory.id, 1)

    def administer():
        for role in ("housekeeper", "receipt", "root", "housekeeper"):
            owner.rotate(role)
            assert owner.erase([store.remember(f"The {role} owns boats.").id]) == 1

    def read():
        assert reader.recall("boats", k=20).withheld == []
        assert reader.verify().problems == []
        kept = reader.checkpoint()
        assert tenant.verify_offline(checkpoint=kept).problems == []

    with ThreadPoolExecutor() as pool:
        work = [pool.submit(write, "Ann"), pool.submit(write, "Bob"), pool.submit(administer)]
        read()
        while not all(each.done() for each in work):
            read()
        for each in work:
            each.result()
    assert store.verify().ok


def test_a_client_that_has_seen_the_true_log_notices_another_root(tenant, store):
    store.remember("The parcel arrived.")
    store.checkpoint()
    assert store.recall("parcel").hits
    tenant.tamper(
        "UPDATE memfw.entries SET nodes = decode(repeat('00', length(nodes)), 'hex') WHERE {mine}"
    )
    with pytest.raises(Tampered, match="does not extend"):
        store.recall("parcel")


def flipped(checkpoint, place):
    stamp = bytearray(checkpoint.stamps[0])
    stamp[place] ^= 1
    return checkpoint._replace(stamps=(bytes(stamp),)).note


def test_a_kept_checkpoint_with_a_bad_signature_is_named_as_damaged(tenant, store, home):
    store.remember("Tea is at four.")
    note = store.checkpoint()
    (file,) = (home / "checkpoints").glob(f"{tenant.name}-*")
    sound = Checkpoint.parse(note, store._chain())
    beyond = sound._replace(size=sound.size + 90).note, note.replace("/0\n", "/1\n", 1)
    for damaged in (*beyond, sound._replace(size=1).note, flipped(sound, 0), flipped(sound, 40)):
        file.write_text(damaged)
        for call in (store.list, tenant.connect_alone().list, tenant.connect_alone().verify):
            with pytest.raises(Tampered, match=f"{file} is damaged") as refusal:
                call()
            assert refusal.value.reason == "bad_checkpoint"
        assert f"{file} is damaged" in tenant.cli("status").stdout
        file.write_text(note)
        assert store.verify(damaged).reason == "bad_checkpoint"
        assert tenant.verify_offline(checkpoint=damaged).reason == "bad_checkpoint"
    assert store.verify().ok
