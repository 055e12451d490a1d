"""The client's `verify`, which shares the work with Postgres."""

import pytest

from memfw import Denied
from memfw._core.postgres import queries
from tests.support import one
from tests.tamper.scene import located


def replace(scene, function, returns, body):
    scene.admin.execute(
        f"CREATE OR REPLACE FUNCTION memfw.{function} RETURNS {returns} LANGUAGE sql AS $${body}$$"
    )


def as_application(scene):
    with scene.login("app"):
        return scene.store().verify(scene.kept)


def test_a_sound_store_is_replayed_only_by_the_client(scene):
    report, signature = scene.verdict(), "_verify(tenant text, root_key text, checkpoint text)"
    replace(
        scene,
        signature,
        "memfw.report",
        "SELECT memfw_internal._fail('denied', ''); SELECT NULL::memfw.report",
    )
    assert report.ok
    assert as_application(scene) == report


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("contents SET text = 'Harmless.' WHERE {attack}", "content_mismatch"),
        ("vectors SET embedding = embedding + embedding WHERE {attack}", "embedding_mismatch"),
        ("exemplars SET embedding = embedding + embedding WHERE {rejected}", "embedding_mismatch"),
        ("notes SET text = 'no attack' WHERE {rejected}", "note_mismatch"),
        ("words SET count = count + 1 WHERE {plain}", "derived_mismatch"),
    ],
)
def test_an_application_learns_of_changes_that_its_export_lacks(scene, change, reason):
    scene.run(f"UPDATE memfw.{change}")
    report = as_application(scene)
    assert (report.reason, report) == (reason, scene.verdict())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("memories SET weight = 3000", "state_mismatch"),
        ("entries SET signature = ''", "bad_signature"),
    ],
)
def test_the_client_does_not_take_a_replaced_check_of_rows_at_its_word(scene, change, reason):
    scene.run(f"UPDATE memfw.{change} WHERE {{plain}}")
    replace(scene, "_verify_rows(tenant text, root_key text)", "boolean", "SELECT true")
    assert as_application(scene).reason == reason


def test_a_replaced_export_does_not_hide_an_altered_row(scene):
    scene.run("CREATE TABLE memfw._saved AS SELECT memfw.export(%s) AS line", scene.name)
    scene.admin.execute("GRANT SELECT ON memfw._saved TO PUBLIC")
    replace(scene, "_export(tenant text, reviewer boolean)", "SETOF text", "TABLE memfw._saved")
    scene.run("UPDATE memfw.memories SET weight = 3000 WHERE {plain}")
    assert located(as_application(scene)) == [("state_mismatch", None, scene.ids["plain"])]


@pytest.mark.parametrize(
    "body",
    ["''", "'[]'", "'{}'", "repeat('[', 50000)", "replace(body, '\"life\"', '\"file\"')"],
)
def test_the_check_of_rows_says_no_to_an_entry_of_any_shape(scene, body):
    query = "SELECT memfw_internal.verify_rows(tenant => %s) AS holds"
    assert scene.run(query, scene.name) == [{"holds": True}]
    scene.run(f"UPDATE memfw.entries SET body = {body} WHERE {{plain}}")
    assert scene.run(query, scene.name) == [{"holds": False}]


def test_the_report_is_the_same_with_one_connection_or_two(tenant, store):
    store.remember("Tea is at four.")
    store.checkpoint()
    clients = [tenant.connect_alone(pool_size=size) for size in (1, 2)]
    for change, reason in (
        (None, None),
        ("words SET count = 9", "derived_mismatch"),
        ("entries SET signature = ''", "bad_signature"),
    ):
        if change:
            tenant.tamper(f"UPDATE memfw.{change} WHERE {{mine}}")
        expected = one(tenant.sql("app"), "SELECT reason FROM memfw.verify()")
        alone, beside = (client.verify() for client in clients)
        assert (alone.reason, expected, beside) == (reason, reason, alone)


def test_an_error_on_the_second_connection_reaches_the_caller(store, monkeypatch):
    monkeypatch.setattr(queries, "VERIFY_ROWS", "SELECT memfw_internal._verify_rows(%s, %s)")
    with pytest.raises(Denied):
        store.verify()
