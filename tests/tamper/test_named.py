"""Attacks that take more than one row, and what recall makes of an altered memory."""

import json

import pytest

from memfw._core.account.credentials import Signer
from memfw._core.account.orders import next_order, signed_order
from memfw._core.postgres.database import value
from tests.tamper.scene import located

MEMORY_TABLES = ("memories", "contents", "vectors", "words")


def first(scene):
    return located(scene.verdict())[0]


def test_a_cut_tail_with_its_live_state(scene):
    *_, before, last = scene.entries()
    scene.run("DELETE FROM memfw.entries WHERE {mine} AND index = %s", last.index)
    scene.run("UPDATE memfw.memories SET weight = %s, sum = 1 WHERE {new}", before.state["weight"])
    assert {problem.reason for problem in scene.verdict().problems} == {"rollback"}


@pytest.mark.parametrize("tables", [MEMORY_TABLES, (*MEMORY_TABLES, "entries")])
def test_a_whole_memory_removed(scene, tables):
    written = scene.entries("{long}")[0].index
    for table in tables:
        scene.run(f"DELETE FROM memfw.{table} WHERE {{long}}")
    if "entries" in tables:
        assert first(scene)[:2] == ("log_gap", written)
    else:
        assert first(scene) == ("state_mismatch", None, scene.ids["long"])


@pytest.mark.parametrize("renumbered", [False, True])
def test_a_stretch_removed_that_returns_to_the_same_weight(scene, renumbered):
    *_, before, start, end = scene.entries("{plain} AND chain = 'provenance'")
    assert before.state["weight"] == end.state["weight"]
    scene.unconstrain("entries")
    scene.run("DELETE FROM memfw.entries WHERE {plain} AND index >= %s", start.index)
    scene.run("UPDATE memfw.memories SET sum = %s WHERE {plain}", before.state["sum"])
    if renumbered:
        scene.run("UPDATE memfw.entries SET index = index - 2 WHERE index > %s", end.index)
    assert first(scene)[:2] == ("log_gap", start.index)


@pytest.mark.parametrize(
    ("field", "reason"),
    [(None, "log_gap"), ("memory", "bad_signature"), ("chain", "bad_signature")],
)
def test_an_entry_replayed_on_another_memory_or_chain(scene, field, reason):
    last = scene.entries()[-1]
    row = scene.run("SELECT * FROM memfw.entries WHERE {mine} AND index = %s", last.index)[0]
    if field:
        other = {"memory": scene.ids["plain"], "chain": "epistemic"}[field]
        moved = last.fields | {field: other, "index": last.index + 1}
        row["body"] = json.dumps(moved, sort_keys=True, separators=(",", ":"))
    scene.plant(row)
    assert first(scene)[:2] == (reason, last.index + 1)


def test_an_entry_replayed_from_another_tenant(scene, tenant):
    cursor = tenant.sql("admin").execute(
        "SELECT body, signature FROM memfw.entries WHERE tenant = %s AND index = 1", [tenant.name]
    )
    update = "UPDATE memfw.entries SET body = %s, signature = %s WHERE {mine} AND index = 1"
    scene.run(update, *cursor.fetchone())
    assert first(scene) == ("wrong_tenant", 1, None)


def test_an_entry_by_an_ended_key(scene):
    size, memory = len(scene.entries()), scene.ids["plain"]
    scene.plant(scene.forge("retire", memory, {}, key=scene.key("housekeeper", 0), epoch=1))
    assert first(scene) == ("bad_key", size, memory)


def test_an_entry_by_a_revoked_key(scene):
    memory = scene.ids["plain"]
    row = scene.forge("retire", memory, {}, index=len(scene.entries()) + 1)
    order = next_order(scene.chain(), "revoke", role="housekeeper", epoch=2)
    signed = signed_order(scene.key("owner"), order)
    scene.append(scene.forge("revoke", None, signed, scene.file("revoke", None, signed)))
    scene.plant(row)
    assert first(scene) == ("bad_key", len(scene.entries()) - 1, memory)


def test_a_substituted_root_key_and_its_grant(scene):
    root, key, size = Signer(), Signer(), len(scene.entries())
    order = next_order(scene.chain(), "grant", role="housekeeper", key=key.public)
    scene.plant(scene.forge("grant", None, signed_order(root, order), key=key, epoch=3))
    scene.run("UPDATE memfw.tenants SET root_key = %s WHERE {mine}", bytes.fromhex(root.public))
    assert first(scene) == ("bad_order", size, None)


@pytest.mark.parametrize(
    "damage", ["DELETE FROM memfw.tenants", "UPDATE memfw.tenants SET root_key = 'short'"]
)
def test_verify_reports_when_it_has_no_root_key_at_all(scene, damage):
    scene.run(damage)
    with scene.login("app"):
        assert value(scene.admin, "SELECT (memfw.verify()).reason") == "derived_mismatch"


def test_a_label_flipped_in_the_entry_and_the_live_row(scene):
    screen = scene.entries("{attack}")[-1]
    flipped = "replace(body, 'poison_likely', 'unverified')"
    scene.run(f"UPDATE memfw.entries SET body = {flipped} WHERE {{attack}}")
    scene.run("UPDATE memfw.memories SET label = 'unverified' WHERE {attack}")
    assert first(scene) == ("bad_signature", screen.index, screen.memory)


def test_erased_content_put_back(scene):
    scene.run("UPDATE memfw.contents SET memory = %s WHERE {old}", scene.ids["erased"])
    assert ("not_erased", None, scene.ids["erased"]) in located(scene.verdict())


@pytest.mark.parametrize("table", ["vectors", "exemplars"])
def test_one_of_several_vectors_loses_its_model(scene, table):
    scene.admin.execute(f"ALTER TABLE memfw.{table} ALTER model DROP NOT NULL")
    (row,) = scene.run(f"UPDATE memfw.{table} SET model = NULL WHERE part = 1 RETURNING memory")
    assert first(scene) == ("derived_mismatch", None, str(row["memory"]))


def test_a_reordered_receipt(scene):
    def reason(receipt):
        return scene.offline(scene.export(), receipt=json.dumps(receipt).encode()).reason

    assert reason(scene.receipt) is None
    assert reason(scene.receipt | {"hits": scene.receipt["hits"][::-1]}) == "bad_receipt"


def test_both_audits_of_a_partial_export_refuse_an_unscreened_memory(scene):
    with scene.login("app"):
        assert scene.audits(partial=True) == ([], [])
    problems = [("content_missing", None, scene.append(scene.forge_write()))]
    with scene.login("app"):
        assert scene.audits(partial=True) == (problems, problems)


def test_the_client_does_not_take_a_replaced_verifier_at_its_word(scene):
    scene.run("UPDATE memfw.contents SET text = 'Altered.' WHERE {plain}")
    scene.admin.execute(
        "CREATE OR REPLACE FUNCTION"
        " memfw_internal._verify(tenant text, root_key text, checkpoint text)"
        " RETURNS memfw.report LANGUAGE sql"
        " RETURN (true, NULL, 0, 0, '[]', '{}')::memfw.report"
    )
    assert located(scene.store().verify()) == [("content_mismatch", None, scene.ids["plain"])]


@pytest.mark.parametrize(
    ("name", "table", "change", "reason"),
    [
        ("full", "contents", "text = 'The boiler man is called Eve.'", "content_mismatch"),
        ("full", "contents", "source = 'user'", "content_mismatch"),
        ("full", "contents", "metadata = '[]'", "content_mismatch"),
        ("full", "contents", """metadata = '"\\u0000"'""", "content_mismatch"),
        ("full", "contents", "at = 'infinity'", "content_mismatch"),
        ("full", "vectors", "embedding = embedding + embedding", "embedding_mismatch"),
        ("full", "memories", "weight = 3000", "state_mismatch"),
        ("full", "memories", "weight = -1", "state_mismatch"),
        ("full", "memories", "trust = 'agent'", "state_mismatch"),
        ("full", "entries", "signature = ''", "bad_signature"),
        (
            "full",
            "entries",
            "signature = set_byte(signature, 63, get_byte(signature, 63) # 1)",
            "bad_signature",
        ),
        ("full", "entries", "body = '{'", "malformed"),
        ("attack", "memories", "label = 'unverified'", "state_mismatch"),
        ("old", "memories", "life = 'current'", "state_mismatch"),
        ("long", "vectors", "namespace = ''", "derived_mismatch"),
    ],
)
def test_recall_withholds_what_was_altered(scene, name, table, change, reason):
    scene.run(f"UPDATE memfw.{table} SET {change} WHERE {{{name}}}")
    query = "SELECT id::text FROM memfw.recall('boiler', 50, '', array_fill(1, '{384}')::vector)"
    with scene.login("app"), scene.store() as store:
        result = store.recall("boiler", k=50)
        in_sql = {row["id"] for row in scene.admin.execute(query)}
    assert [(str(each.id), each.reason) for each in result.withheld] == [(scene.ids[name], reason)]
    sound = {scene.ids[each] for each in {"plain", "new", "rumour", "full", "mended"} - {name}}
    assert {str(hit.id) for hit in result.hits} == in_sql == sound
