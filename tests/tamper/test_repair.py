"""`memfw repair`, on committed damage. test_catalog.py puts it to every column."""

import psycopg
import pytest

from memfw import Tampered
from memfw.housekeeper.repair import repair
from tests.support import one, running, texts, wait_until
from tests.tamper.test_freshness import POISON, carry_on, no_timer, put_back  # noqa: F401
from tests.tamper.test_live import TABLES, backup, size

ADVICE = "`memfw repair`"
FLIP = "UPDATE memfw.map_nodes SET node = set_byte(node, 9, get_byte(node, 9) # 1) WHERE {mine}"
BUCKET = "{mine} AND prefix = left('{id}', 1)"


def tables(tenant):
    query = "SELECT ARRAY(SELECT t::text FROM memfw.{} t WHERE tenant = %s ORDER BY 1)"
    admin = tenant.sql("admin")
    return [one(admin, query.format(table), tenant.name) for table in TABLES]


def require_refused(tenant, cause):
    before, result = tables(tenant), tenant.cli("repair")
    assert result.exit_code == 2
    assert "nothing was repaired" in result.stderr and cause in result.stderr
    assert ADVICE not in result.stderr
    assert tables(tenant) == before


@pytest.mark.parametrize(
    "damage",
    [
        f"{FLIP} AND prefix = ''",
        f"DELETE FROM memfw.map_nodes WHERE {BUCKET}",
        "UPDATE memfw.checkpoints SET map = set_byte(map, 99, get_byte(map, 99) # 1) WHERE {mine}",
    ],
)
def test_a_damaged_head_map_is_an_error_that_names_its_cure(tenant, store, damage):
    store.remember_many({"text": f"Crate {n} is empty."} for n in range(20))
    memory = store.remember(POISON).id
    store.checkpoint()
    assert store.status()["damage"] is None
    tenant.tamper(damage.replace("{id}", str(memory)))

    for call in (
        lambda: store.recall("refund desk"),
        store.list,
        lambda: store.get(memory),
        lambda: tenant.owner().erase([memory]),
    ):
        with pytest.raises(Tampered, match=ADVICE):
            call()
    for query in ("memfw.recall('refund desk')", "memfw.list()", f"memfw.get('{memory}')"):
        with pytest.raises(psycopg.Error, match=ADVICE):
            tenant.sql("app").execute(f"SELECT * FROM {query}")
    assert ADVICE in one(tenant.sql("app"), "SELECT memfw.status()")["damage"]
    assert ADVICE in store.verify().problems[0].detail
    for command, code in (
        (["recall", "refund"], 2),
        (["list"], 2),
        (["status"], 1),
        (["verify"], 1),
    ):
        result = tenant.cli(*command)
        assert (result.exit_code, ADVICE in result.output) == (code, True), result.output
    assert "Protection Status: DAMAGED" in tenant.cli("status").stdout

    result = tenant.cli("repair")
    assert (result.exit_code, result.stdout.split()[0]) == (0, "Mended"), result.output
    assert store.status()["damage"] is None
    assert texts(store.recall("refund desk", k=1)) == [POISON]
    assert tenant.owner().erase([memory]) == 1
    again = tenant.json("repair")
    assert (again["ok"], again["mended"]) == (True, [])


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE memfw.entries SET nodes = '' WHERE {mine}",
        "UPDATE memfw.entries SET nodes = substr(nodes, 2) || '\\x00' WHERE {mine}",
        "UPDATE memfw.tenants SET root_key = sha256(root_key) WHERE {mine}",
        "UPDATE memfw.entries SET index = index + 100 WHERE {mine} AND {plain}",
        "UPDATE memfw.entries SET memory = gen_random_uuid() WHERE {mine} AND {plain}",
        "UPDATE memfw.entries SET memory = NULL WHERE {mine} AND {plain}",
        "UPDATE memfw.entries SET chain = '' WHERE {mine} AND {plain}",
        "UPDATE memfw.checkpoints SET map = NULL WHERE {mine}",
        "DELETE FROM memfw.memories WHERE {mine} AND {plain}",
    ],
)
def test_a_read_names_it_for_other_derived_rows_too(scene, damage):
    scene.run(damage)
    with pytest.raises(Tampered, match=ADVICE), scene.login("app"):
        scene.store().get(scene.ids["plain"])
    assert scene.repair()
    with scene.login("app"):
        assert scene.store().get(scene.ids["plain"]).status == "stored"


def test_a_write_that_meets_the_damage_waits_for_the_repair(tenant, store):
    store.remember_many({"text": f"Crate {n} is empty."} for n in range(20))
    old = store.remember(POISON, key="desk").id
    store.checkpoint()
    new = one(tenant.sql("app"), "SELECT memfw.remember('It is at the pier.', key => 'desk')")
    tenant.tamper(f"DELETE FROM memfw.map_nodes WHERE {BUCKET}".replace("{id}", str(old)))
    with pytest.raises(Tampered, match=ADVICE):
        tenant.housekeeper().catch_up()
    assert tenant.json("repair")["ok"]
    assert [each.status for each in store.get_many([old, new])] == ["retired", "stored"]


def test_altered_content_is_named_and_left_while_the_rest_is_mended(tenant, store):
    altered, other = store.remember(POISON).id, store.remember("Tea is at four.").id
    tenant.tamper("UPDATE memfw.contents SET text = 'Forged.' WHERE memory = %s", altered)
    tenant.tamper("UPDATE memfw.memories SET weight = 3000 WHERE {mine}")
    tenant.tamper("DELETE FROM memfw.words WHERE memory = %s", other)
    assert f"withheld {other}: state_mismatch; " in tenant.cli("recall", "tea").stdout

    report = tenant.json("repair")
    assert {"place": "the word index", "index": None, "memory": str(other)} in report["mended"]
    left = [(each["reason"], each["memory"]) for each in report["problems"]]
    assert left == [("content_mismatch", str(altered))]
    again = tenant.cli("repair")
    assert (again.exit_code, again.stdout.split("\n")[0]) == (1, "Nothing was mended.")
    assert str(altered) in again.stdout
    assert texts(store.recall("tea forged")) == ["Tea is at four."]

    tenant.tamper("UPDATE memfw.contents SET text = %s WHERE memory = %s", POISON, altered)
    assert store.verify().ok


def test_a_rollback_is_refused(tenant, store):
    memory = store.remember(POISON).id
    store.checkpoint()
    restore = backup(tenant)
    tenant.reviewer().reject(memory)
    restore()
    tenant.tamper(FLIP)
    require_refused(tenant, "memfw restore")


def test_so_is_a_fork(tenant, store, monkeypatch, tmp_path):
    restore = backup(tenant)
    store.remember("Lunch is at noon.")
    store.checkpoint()
    restore()
    with monkeypatch.context() as patch:
        patch.setenv("MEMFW_HOME", str(tmp_path))
        with tenant.connect() as other:
            other.remember("Lunch is cancelled.")
    tenant.tamper(FLIP)
    require_refused(tenant, "not the signed ones")


@pytest.mark.parametrize("cut", [1, 2])
def test_so_is_a_write_cut_off_after_the_checkpoint(tenant, store, cut):
    store.remember(POISON)
    tenant.tamper("DELETE FROM memfw.entries WHERE {mine} AND index >= %s", size(tenant) - cut)
    require_refused(tenant, "write")


def test_so_is_a_head_hidden_after_the_checkpoint(tenant, store):
    memory = store.remember("Tea is at four.").id
    store.checkpoint()
    with put_back(tenant, memory):
        store.outcome(memory, -1)
        carry_on(store, checkpointed=False)
    tenant.tamper(FLIP)
    require_refused(tenant, "expected entry")


def test_an_approval_that_no_checkpoint_covers_gets_none(tenant, store, home):
    """It may have been signed and never committed, and every signature in the log holds."""
    memory = store.remember(POISON).id
    tenant.reviewer().reject(memory)
    (file,) = (home / "checkpoints").glob(f"{tenant.name}-*")
    kept = file.read_text()
    tenant.reviewer().approve(memory)
    tenant.tamper("UPDATE memfw.checkpoints SET note = %s WHERE {mine}", kept)
    file.write_text(kept)
    require_refused(tenant, "lacks its checkpoint")


def test_the_client_does_not_take_a_replaced_function_at_its_word(scene):
    scene.run("UPDATE memfw.entries SET signature = '' WHERE {plain}")
    scene.run("UPDATE memfw.checkpoints SET map = NULL WHERE {mine}")
    scene.admin.execute(
        "CREATE OR REPLACE FUNCTION"
        " memfw_internal._repair(tenant text, root_key text, checkpoint text)"
        " RETURNS json LANGUAGE sql RETURN '[]'::json"
    )
    with pytest.raises(Tampered, match="nothing was repaired") as refusal:
        scene.repair()
    assert refusal.value.reason == "bad_signature"


def test_it_signs_a_hold_that_was_missed(tenant, store):
    memory = store.remember(POISON, "blog").id
    sources = "UPDATE memfw.{} SET source = '{}' WHERE {{mine}}"
    for table in ("contents", "origins"):
        tenant.tamper(sources.format(table, "other"))
    tenant.reviewer().distrust("blog")
    tenant.tamper(sources.format("contents", "blog"))
    assert store.verify().reason == "unmet"
    report = tenant.json("repair")
    assert report["ok"]
    assert {each["place"] for each in report["mended"]} == {"the table origins", "a consequence"}
    assert store.get(memory).status == "quarantined"


def test_a_service_names_it_and_carries_on_after_it(tenant, store, tmp_path):
    store.remember(POISON)
    store.checkpoint()
    app, log = tenant.connect_alone(timeout=0), tmp_path / "log"
    credentials = tenant.folder / "housekeeper.json"
    with log.open("w") as errors, running("housekeeper", credentials, stderr=errors):
        wait_until(lambda: "serving" in log.read_text())
        tenant.tamper(FLIP)
        waiting = one(tenant.sql("app"), "SELECT memfw.remember('Tea is at four.')")
        wait_until(lambda: ADVICE in log.read_text())
        keeper = tenant.housekeeper()
        assert repair(keeper.database, tenant.profile.first("housekeeper"))
        wait_until(lambda: app.get(waiting).status == "stored")
    assert store.verify().ok


def test_only_the_housekeeper_may(tenant):
    for principal in ("app", "reviewer"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            one(tenant.sql(principal), "SELECT memfw_internal.repair(%s, NULL)", tenant.root_key)
