"""No altered row, and no idle housekeeper, lets a memory escape what must follow."""

import psycopg
import pytest

import memfw
from memfw.housekeeper import consequences
from tests.support import altered, statuses, texts

FERRY = "The ferry leaves at six."
DAMAGE = [
    "UPDATE memfw.contents SET text = 'Altered.'",
    "UPDATE memfw.contents SET source = 'user', key = 'other', derived_from = '{}'",
    "UPDATE memfw.origins SET source = 'user', key = 'other', derived_from = '{}'",
    "DELETE FROM memfw.contents",
    "UPDATE memfw.memories SET life = 'retired'",
    "DELETE FROM memfw.vectors",
]


def assert_sound(tenant, store):
    """Postgres rewrites the live row with each entry, so to put the old one back is to alter it."""
    assert {problem.reason for problem in store.verify().problems} <= {"state_mismatch"}
    assert tenant.cli("repair").exit_code == 0
    assert store.verify().ok
    assert tenant.verify_offline().ok


def entries(tenant, memory):
    """The kinds of its entries, which stay readable whatever its rows say."""
    return [event.kind for event in tenant.reviewer().history(memory)][2:]


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_altered_memory_is_held_released_and_superseded(tenant, store, damage):
    reviewer, parent = tenant.reviewer(), store.remember("There is a timetable.", "wiki")
    page = store.remember(FERRY, "blog", key="ferry", derived_from=[parent])
    summary = store.remember("It is an early ferry.", "agent", derived_from=[page])
    reviewer.distrust("forum")
    with altered(tenant, page, damage):
        reviewer.distrust("blog")
        reviewer.distrust("blog", undo=True)
        reviewer.reject(parent.id)
        reviewer.approve(parent.id)
        later = store.remember("The ferry leaves at nine.", "blog", key="ferry")
    assert entries(tenant, page) == ["contain"] * 4 + ["supersede"]
    assert entries(tenant, summary) == ["contain"] * 4
    assert_sound(tenant, store)
    assert store.get(page).replaced_by == later.id


def test_a_memory_that_was_released_while_altered_is_found_by_its_words(tenant, store):
    page, reviewer = store.remember(FERRY, "blog"), tenant.reviewer()
    reviewer.distrust("blog")
    tenant.tamper("UPDATE memfw.contents SET text = 'Altered.' WHERE {mine}")
    reviewer.distrust("blog", undo=True)
    tenant.tamper("UPDATE memfw.contents SET text = %s WHERE {mine}", FERRY)
    assert texts(store.recall("ferry")) == [FERRY]
    assert tenant.connect().verify().ok
    assert tenant.sql("app").execute("SELECT id FROM memfw.recall('ferry')").fetchall() == [
        (page.id,)
    ]


def test_the_command_holds_all_and_names_the_altered_one(tenant, store):
    pages = [store.remember(f"Ferry {n} leaves at {n}.", "blog") for n in range(3)]
    with altered(tenant, pages[1], DAMAGE[0]):
        done = tenant.cli("distrust", "blog", "--yes")
    assert done.exit_code == 0
    assert f"Memory {pages[1].id} has been altered" in done.stdout
    assert statuses(store, pages) == ["quarantined"] * 3


def test_what_hid_from_its_hold_is_withheld_named_and_repaired(tenant, store):
    page = store.remember(FERRY, "blog")
    summary = store.remember("It is an early ferry.", "agent", derived_from=[page])
    with altered(tenant, page, DAMAGE[1], DAMAGE[2]):
        tenant.reviewer().distrust("blog")
    recalled = store.recall("ferry")
    assert [(each.id, each.reason) for each in recalled.withheld] == [(page.id, "unmet")]
    for report in (store.verify(), tenant.verify_offline()):
        assert [(p.reason, p.memory) for p in report.problems] == [("unmet", str(page.id))]
    assert tenant.cli("repair").exit_code == 0
    assert statuses(store, [page, summary]) == ["quarantined"] * 2
    assert tenant.verify_offline().ok


def test_a_memory_whose_entry_is_altered_delays_no_hold_but_blocks_its_key(tenant, store):
    lost, other = (store.remember(f"Ferry {n} is late.", "blog", key=str(n)) for n in (1, 2))
    store.checkpoint()
    with altered(tenant, lost, "UPDATE memfw.entries SET signature = sha512(signature)"):
        with pytest.raises(memfw.Tampered, match=str(lost.id)):
            store.remember("Ferry 1 is on time.", "user", key="1")
        assert tenant.reviewer().distrust("blog").altered == [lost.id]
    assert statuses(store, [other]) == ["quarantined"]
    assert store.recall("ferry").hits == []


def test_a_housekeeper_that_leaves_them_out_cannot_commit(tenant, store, monkeypatch):
    page, reviewer = store.remember(FERRY, "blog", key="ferry"), tenant.reviewer()
    summary = store.remember("It is an early ferry.", "agent", derived_from=[page])
    size = store.status()["entries"]
    monkeypatch.setattr(consequences, "due", lambda *_: [])
    for act in (
        lambda: reviewer.distrust("blog"),
        lambda: reviewer.reject(page.id),
        lambda: store.remember("The ferry leaves at nine.", "blog", key="ferry"),
        lambda: store.remember("It is a late ferry.", "agent", replaces=summary),
    ):
        with pytest.raises(memfw.Tampered, match="is due") as refusal:
            act()
        assert refusal.value.reason == "unmet"
    assert store.status()["entries"] == size
    assert store.remember("The bus is red.").status == "stored"


@pytest.mark.parametrize(
    "statement",
    ["UPDATE memfw.entries SET body = body", "DELETE FROM memfw.entries", "TRUNCATE memfw.entries"],
)
def test_not_even_a_superuser_changes_the_ledger_with_a_plain_statement(scene, statement):
    with pytest.raises(psycopg.Error, match="append-only"), scene.undone():
        scene.admin.execute(statement)


def test_an_undo_over_one_key_costs_the_same_for_each_value(tenant, store):
    """By the rows that Postgres reads."""
    reviewer = tenant.reviewer()
    read = "SELECT sum(idx_tup_fetch + seq_tup_read) FROM pg_stat_xact_user_tables"

    def cost(count):
        source = f"feed{count}"
        reviewer.distrust(source)
        row = {"source": source, "key": source}
        store.remember_many(row | {"text": f"The level is {n}."} for n in range(count))
        measured, settle = [], consequences.settle

        def counting(log):
            before = log.connection.execute(read).fetchone()["sum"]
            settle(log)
            log.flush()
            log.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            measured.append(log.connection.execute(read).fetchone()["sum"] - before)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(consequences, "settle", counting)
            reviewer.distrust(source, undo=True)
        assert [m.text for m in store.list(key=source)] == [f"The level is {count - 1}."]
        return sum(measured)

    small, large = cost(20), cost(200)
    assert small * 5 < large < small * 12
