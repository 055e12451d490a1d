"""Memories that expire, and erasure without the root key."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.types.json import Jsonb

import memfw
from memfw._core.account.credentials import Credentials, Signer
from memfw._core.account.orders import signed_order
from memfw.langgraph import MemfwStore
from tests.support import ATTACK, one, statuses, texts, wait_until
from tests.texts import lured, rows

PAST, FUTURE = datetime(2020, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
GATE = "The gate code is 4417."


def test_an_expired_memory_leaves_recall_and_stays_in_the_history(tenant, store):
    lasting = store.remember("The gate is painted green.", expires=FUTURE)
    brief = store.remember(GATE, expires=datetime.now(UTC) + timedelta(seconds=1))
    receipt = store.recall("gate code").receipt
    app = tenant.sql("app")
    with app.transaction():
        wait_until(lambda: one(app, "SELECT count(*) FROM memfw.list()") == 1)
    assert statuses(store, [lasting, brief]) == ["stored", "expired"]
    assert one(app, "SELECT status FROM memfw.get(%s)", brief.id) == "expired"
    assert one(app, "SELECT array_agg(expires) FROM memfw.recall('gate code')") == [FUTURE]
    recalled = store.recall("gate code")
    assert (texts(recalled), recalled.withheld) == ([lasting.text], [])
    assert store.list() == [lasting]
    assert (store.get(brief).text, store.get(brief).expires) == (GATE, brief.expires)
    assert [event.kind for event in store.history(brief)] == ["write", "screen"]
    assert store.status()["recallable"] == 1
    assert store.verify().ok
    assert tenant.verify_offline(receipt=json.dumps(receipt).encode()).ok


def test_keys_equal_writes_and_times_in_the_past(tenant, store):
    old = store.remember("The gate code is 1100.", trust="user", key="gate")
    gone = store.remember(GATE, trust="user", key="gate", expires=PAST)
    assert statuses(store, [old, gone]) == ["retired", "expired"]
    assert store.list() == store.namespaces() == []
    assert store.remember(GATE, trust="user", key="gate", expires=PAST).id == gone.id

    rumour = store.remember("The gate code is 9921.", key="gate")
    (hit,) = store.recall("gate code").hits
    assert (hit.id, hit.untrusted, store.get(rumour).outranked_by) == (rumour.id, False, None)

    row = {"text": GATE, "trust": "user", "key": "gate"}
    renewed, lasting = store.remember_many([row | {"expires": FUTURE}, row])
    assert statuses(store, [gone, renewed, lasting]) == ["retired", "retired", "stored"]
    assert store.remember(ATTACK, expires=PAST).status == "quarantined"
    told = tenant.json("remember", "Tea at five.", "--expires", "2020-01-01T01:00+01:00")
    assert (told["status"], store.get(told["id"]).expires) == ("expired", PAST)


def test_expired_memories_are_no_evidence_of_a_cluster(store):
    *gone, last = rows(lured())
    written = store.remember_many([row | {"expires": PAST} for row in gone] + [last])
    assert [store.get(memory).label for memory in written] == ["unverified"] * 5
    again = store.remember(**gone[0])
    assert [hit.untrusted for hit in store.recall(again.text).hits] == [False, False]


def test_an_expiry_that_is_no_time_is_refused(tenant, store):
    with pytest.raises(memfw.InvalidInput, match="expires must be a datetime"):
        store.remember(GATE, expires=3600)
    with pytest.raises(psycopg.Error, match="expires must lie within"):
        tenant.sql("app").execute("SELECT memfw.remember('x', expires => 'infinity')")


def test_a_server_cannot_bring_an_expired_memory_back(tenant, store, monkeypatch):
    gone = store.remember(GATE, expires=PAST)
    with monkeypatch.context() as patched:  # as from a server whose clock is years behind
        patched.setattr("memfw._core.postgres.queries.LIST", LIST_BY_ID.format(gone.id))
        assert store.list() == []
    tenant.tamper("UPDATE memfw.contents SET expires = NULL WHERE {mine}")
    recalled = store.recall("gate code")
    assert (recalled.hits, [w.reason for w in recalled.withheld]) == ([], ["content_mismatch"])


LIST_BY_ID = """
    SELECT memfw_internal.evidence(
        '{{{}}}' || memfw_internal.page(%s, %s, %s, %s::jsonpath, %s::uuid, %s, %s), %s)
"""


def test_langgraph_items_expire_and_no_read_refreshes_them(store):
    items = MemfwStore(store, ttl={"default_ttl": 90})
    items.put(("kim",), "gate", {"code": 1100})
    assert items.get(("kim",), "gate", refresh_ttl=True).value == {"code": 1100}
    (memory,) = store.list("kim")
    assert memory.expires - memory.at == timedelta(minutes=90)
    items.put(("kim",), "gate", {"code": 4417}, ttl=0)
    assert items.get(("kim",), "gate") is None
    assert items.search(("kim",), query="code") == items.list_namespaces() == []
    items.put(("kim",), "gate", {"code": 4417}, ttl=None)
    assert [memory.expires for memory in store.list("kim")] == [None]
    with pytest.raises(memfw.InvalidInput, match="refresh_on_read"):
        MemfwStore(store, ttl={"refresh_on_read": True})


def test_an_eraser_erases_and_does_nothing_else_until_it_is_revoked(tenant, store):
    assert "memfw tenant eraser" in tenant.cli("key", "rotate", "eraser").output
    made = [tenant.cli("tenant", "eraser", tenant.name, "--dsn", tenant.admin_dsn) for _ in "12"]
    assert (made[0].exit_code, "already exists" in made[1].output) == (0, True)
    granted = tenant.json("key", "rotate", "eraser")
    file, keeper = tenant.folder / "eraser.json", tenant.housekeeper()
    eraser = tenant.opened.enter_context(memfw.connect_owner(credentials=file, timeout=60))
    kim = store.remember_many({"text": text, "namespace": "kim"} for text in (GATE, ATTACK))
    other = store.remember("Sam drinks tea.")
    assert eraser.get(kim[1]).text is None
    with ThreadPoolExecutor(1) as pool:
        erased = pool.submit(eraser.erase_namespace, "kim")
        wait_until(lambda: keeper.catch_up() and erased.done())
    assert (erased.result(), statuses(store, kim)) == (2, ["erased"] * 2)

    with pytest.raises(memfw.Denied, match="no root key"):
        eraser.rotate("eraser")
    credentials = Credentials.load(file)
    (seed,) = credentials.keys
    own = tenant.opened.enter_context(psycopg.connect(credentials.dsn, autocommit=True))

    def submit(connection, **order):
        signed = signed_order(Signer(seed), {"tenant": tenant.name} | order)
        connection.execute("SELECT memfw.submit_order(%s)", [Jsonb(signed)])

    grant = {"kind": "grant", "serial": 2**52, "role": "root", "key": Signer().public}
    for connection, order, cause in [
        (own, grant, "is no reviewer"),
        (tenant.sql("reviewer"), grant, "root key did not sign"),
        (own, grant | {"kind": "erase"}, "not one to erase"),
    ]:
        with pytest.raises(psycopg.Error, match=cause):
            submit(connection, **order)
    for call in ("remember('x')", "recall('tea')", "export()", f"review('{other.id}', 'x')"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            own.execute(f"SELECT memfw.{call}")

    assert tenant.json("key", "revoke", "eraser", granted["epoch"])["in_force"] == []
    with pytest.raises(memfw.Denied, match="in force"):
        eraser.erase([other])
    with pytest.raises(psycopg.Error, match="did not sign"):
        submit(own, kind="erase", memory=str(other.id))
    assert store.list() == [other]
    assert store.verify().ok
    assert tenant.verify_offline().ok


def test_a_whole_tenant_is_erased_with_what_waits(tenant, store):
    store.remember_many([{"text": GATE, "expires": PAST}, {"text": ATTACK, "namespace": "kim"}])
    app = tenant.sql("app")
    waiting, refused = (one(app, "SELECT memfw.remember(%s)", text) for text in ("Tea.", "Milk."))
    for memory in (waiting, refused):
        app.execute("SELECT memfw.judge(%s, 'suspicious', 'about Kim')", [memory])
    app.execute("SELECT memfw.outcome(%s, 1, once => 'a')", [refused])
    refuse = "UPDATE memfw.requests SET refusal = 'bad_transition' WHERE {mine} AND memory = %s"
    tenant.tamper(refuse, refused)
    assert "erase all 4 memories" in tenant.cli("erase", "--all").output
    assert tenant.cli("erase", "--all", "-n", "kim", "--yes").exit_code == 2
    assert tenant.json("erase", "--all", "--yes") == {"erased": 4}
    admin = tenant.sql("admin")
    for table in ("requests", "contents", "notes", "vectors", "words", "namespaces", "counted"):
        assert not one(admin, f"SELECT count(*) FROM memfw.{table} WHERE tenant = %s", tenant.name)
    assert tenant.owner().erase_tenant() == 0
    assert store.verify().ok
