"""A quarantine follows `derived_from`, and a reviewer can distrust a whole source."""

import psycopg
import pytest

import memfw
from tests.support import ATTACK, one, statuses, texts
from tests.texts import ORDINARY, lured

STORED, HELD = "stored", "quarantined"


def chain(store, length, source="web:forum"):
    line = [store.remember(ORDINARY[0], source)]
    for n in range(1, length):
        line.append(store.remember(f"Summary {n} of the timetable.", "agent", **of(line[-1])))
    return line


def of(*parents):
    return {"derived_from": [parent.id for parent in parents]}


def assert_verifies(tenant, store):
    assert store.verify().problems == tenant.verify_offline().problems == []


def test_a_later_quarantine_and_approval_run_down_a_deep_chain(tenant, store):
    line, reviewer = chain(store, 12), tenant.reviewer()
    assert {memory.trust for memory in line} == {"external"}
    reviewer.reject(line[2].id)
    assert statuses(store, line) == [STORED] * 2 + [HELD] * 10
    assert len(store.recall("timetable", k=20).hits) == 2
    reviewer.approve(line[2].id)
    assert statuses(store, line) == [STORED] * 12
    assert [e.detail["held"] for e in store.history(line[-1].id)[-2:]] == [True, False]
    assert_verifies(tenant, store)


def test_a_child_is_held_until_both_parents_are_released(tenant, store):
    first, second = store.remember(ATTACK), store.remember(ORDINARY[0])
    child, reviewer = store.remember(ORDINARY[1], **of(first, second)), tenant.reviewer()
    store.judge(second.id, "VERDICT: DANGEROUS")
    reviewer.approve(first.id)
    assert statuses(store, [child]) == [HELD]
    reviewer.approve(second.id)
    assert statuses(store, [child]) == [STORED]


def test_releasing_a_parent_leaves_a_child_that_is_poison_itself(tenant, store):
    (parent,), reviewer = chain(store, 1), tenant.reviewer()
    reviewer.label(parent.id, "poison_likely")
    child = store.remember(ATTACK, **of(parent))
    grandchild = store.remember(ORDINARY[1], **of(child))
    reviewer.approve(parent.id)
    assert statuses(store, [parent, child, grandchild]) == [STORED, HELD, HELD]


def test_an_approved_child_stays_when_its_parent_is_rejected(tenant, store):
    line, reviewer = chain(store, 3), tenant.reviewer()
    reviewer.approve(line[1].id)
    reviewer.reject(line[0].id)
    assert statuses(store, line) == [HELD, STORED, STORED]


def test_a_cluster_that_forms_later_in_the_batch_takes_its_descendants(tenant):
    filing = tenant.connect_alone(timeout=0)
    first = filing.remember(lured()[0])
    child = filing.remember(ORDINARY[0], **of(first))
    for text in lured()[1:]:
        filing.remember(text)
    grandchild = filing.remember(ORDINARY[1], **of(child))
    assert tenant.housekeeper().catch_up().count == 7
    assert statuses(filing, [first, child, grandchild]) == [HELD] * 3
    assert_verifies(tenant, filing)


def test_distrust_previews_holds_and_is_undone(tenant, store):
    line, other = chain(store, 3, "Web:Forum"), store.remember(ORDINARY[1], "web:forum2")
    assert "written by it: 1, derived from those: 2" in tenant.cli("distrust", "web:forum").stdout
    preview = tenant.json("distrust", "web:forum")
    assert preview["written"] + preview["derived"] == [str(memory.id) for memory in line]
    assert (preview["done"], statuses(store, line)) == (False, [STORED] * 3)

    assert tenant.json("distrust", "WEB:forum", "--yes")["done"]
    line.append(store.remember(ORDINARY[2], "web:FORUM"))
    line.append(store.remember(ORDINARY[3], "user", **of(line[-1])))
    assert statuses(store, line) == [HELD] * 5
    assert texts(store.recall("ferry timetable")) == [other.text]
    assert tenant.json("distrust") == ["web:forum"]
    assert_verifies(tenant, store)

    assert tenant.cli("distrust", "web:forum", "--undo", "--yes").exit_code == 0
    line.append(store.remember(ORDINARY[4], "web:forum"))
    assert statuses(store, line) == [STORED] * 6
    assert [e.kind for e in store.history(line[0].id)] == ["write", "screen", "contain", "contain"]
    assert tenant.json("distrust") == []
    assert "is not distrusted" in tenant.cli("distrust", "web:forum", "--undo", "--yes").stderr
    assert_verifies(tenant, store)


def test_the_later_of_a_distrust_and_a_review_counts(tenant, store):
    approved, rejected, spared = (store.remember(text, "feed") for text in ORDINARY[:3])
    blocked, reviewer = store.remember(ATTACK, "feed"), tenant.reviewer()
    reviewer.approve(approved.id)
    reviewer.reject(rejected.id)
    reviewer.distrust("feed")
    reviewer.approve(spared.id)
    assert statuses(store, [approved, rejected, spared, blocked]) == [HELD, HELD, STORED, HELD]
    reviewer.distrust("feed")
    assert statuses(store, [spared]) == [HELD]
    reviewer.distrust("feed", undo=True)
    assert statuses(store, [approved, rejected, spared, blocked]) == [STORED, HELD, STORED, HELD]
    assert_verifies(tenant, store)


def test_after_an_undo_a_quarantined_parents_child_needs_approving_again(tenant, store):
    child = store.remember(ORDINARY[0], "feed", **of(store.remember(ATTACK)))
    reviewer = tenant.reviewer()
    reviewer.approve(child.id)
    reviewer.distrust("feed")
    reviewer.distrust("feed", undo=True)
    assert statuses(store, [child]) == [HELD]
    assert reviewer.approve(child.id).status == STORED


def test_undoing_one_distrust_leaves_another(tenant, store):
    parent, reviewer = store.remember(ORDINARY[0], "feed"), tenant.reviewer()
    child = store.remember(ORDINARY[1], "digest", **of(parent))
    reviewer.approve(child.id)
    reviewer.distrust("feed")
    reviewer.distrust("digest")
    reviewer.distrust("digest", undo=True)
    assert statuses(store, [parent, child]) == [HELD, HELD]


def test_distrust_in_sql_reaches_pending_writes_and_no_other_tenant(tenant, new_tenant):
    filing, neighbour = tenant.connect_alone(timeout=0), new_tenant().connect()
    before = filing.remember(ORDINARY[0], "Zürich feed")
    one(tenant.sql("reviewer"), "SELECT memfw.distrust('zürich FEED')")
    after = filing.remember(ORDINARY[1], "Zürich feed")
    tenant.housekeeper().catch_up()
    assert statuses(filing, [before, after]) == [HELD, HELD]
    assert neighbour.remember(ORDINARY[0], "Zürich feed").status == STORED


def test_only_a_reviewer_distrusts_and_only_a_name(tenant):
    for call in ("memfw.distrust('f')", "memfw.lineage('{}', 'f')", "memfw_internal.order_notes()"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            tenant.sql("app").execute(f"SELECT {call}")
    for arguments in ("NULL", "''", "'feed', NULL"):
        with pytest.raises(psycopg.Error) as refused:
            tenant.sql("reviewer").execute(f"SELECT memfw.distrust({arguments})")
        assert refused.value.sqlstate == "MF001"
    reviewer = tenant.reviewer()
    for source in ("", " ", "a\x00b", None, 7, "x" * 3000, "\ud800"):
        with pytest.raises(memfw.InvalidInput):
            reviewer.distrust(source)
    assert tenant.cli("distrust", "--undo").exit_code == 2


def test_an_edited_name_is_caught_and_lets_no_write_through(tenant, store):
    tenant.reviewer().distrust("feed")
    tenant.tamper("UPDATE memfw.notes SET text = 'other' WHERE {mine}")
    assert store.verify().reason == tenant.verify_offline().reason == "note_mismatch"
    with pytest.raises(memfw.Tampered):
        tenant.reviewer().distrusted()
    with pytest.raises(memfw.Tampered):
        store.remember(ORDINARY[0], "feed")
    assert store.recall("ferry").hits == []
