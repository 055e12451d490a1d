"""Erasure leaves nothing of its subject behind without saying so."""

import pytest

import memfw
from tests.support import statuses


def test_earlier_values_and_descendants_take_a_choice(tenant, store, caplog):
    old, new = (store.remember(f"Kim's phone is 555 010{n}.", key="phone") for n in (1, 2))
    summary = store.remember("Ring Kim on 555 0101.", derived_from=[old.id], namespace="notes")
    other = store.remember("Sam's phone is 555 0199.", key="phone", namespace="sam")
    waiting = tenant.connect_alone(timeout=0).remember("Kim: 555 0101", derived_from=[summary.id])
    with memfw.connect_owner(credentials=tenant.folder / "owner.json") as alone:
        assert alone.remnants([new.id]) == {
            str(old.id): "earlier value",
            str(summary.id): "derived",
            str(waiting.id): "derived",
        }
    refused = tenant.cli("erase", new.id, "--yes")
    assert refused.exit_code == 2
    assert all(str(memory.id) in refused.stderr for memory in (old, summary, waiting))
    assert "erased" not in statuses(store, [old, new, summary])
    with pytest.raises(memfw.InvalidInput, match=str(waiting.id)):
        tenant.owner().erase_namespace("notes")
    with pytest.raises(memfw.InvalidInput, match="cascade must be"):
        tenant.owner().erase([new.id], cascade="no")

    assert "erase 4 memories" in tenant.cli("erase", new.id, "--cascade").stderr
    assert tenant.json("erase", new.id, "--cascade", "--yes") == {"erased": 4}
    assert "555 010" not in "".join(tenant.export())

    newer = store.remember("Sam's phone is 555 0198.", key="phone", namespace="sam")
    assert tenant.json("erase", newer.id, "--no-cascade", "--yes") == {"erased": 1}
    assert f"may hold the same data: {other.id}" in caplog.text
    assert store.get(other.id).text == other.text
    assert store.verify().ok


def test_namespaces_beneath_take_recursive(tenant, store):
    beneath = ["user.kim.facts", "user.kim.old", "user.kim/a", "user.kim:b.c"]
    apart = ["user.kimberly", "user.kim_x", "user", "userxkim.facts"]
    memories = store.remember_many({"text": "Likes tea.", "namespace": n} for n in beneath + apart)
    store.retire(memories[1].id)
    refused = tenant.cli("erase", "-n", "user.kim", "--yes")
    assert refused.exit_code == 2
    assert [name for name in beneath + apart if repr(name) in refused.stderr] == beneath
    assert tenant.json("erase", "-n", "user.kim", "--recursive", "--yes") == {"erased": 4}
    assert statuses(store, memories) == ["erased"] * 4 + ["stored"] * 4


def test_erasing_an_imported_memory_says_so(tenant, store, tmp_path, caplog):
    (tmp_path / "a.md").write_text("- Kim has asthma.")
    tenant.json("import", tmp_path / "a.md", "--source", "agent")
    [imported], typed = store.list(), store.remember("Kim likes tea.", source="agent")
    assert tenant.json("erase", imported.id, typed.id, "--yes") == {"erased": 2}
    [warning] = caplog.messages
    assert "came from an import" in warning
    assert str(imported.id) in warning and str(typed.id) not in warning
    left = tenant.sql("admin").execute("SELECT FROM memfw.imports WHERE tenant = %s", [tenant.name])
    assert left.rowcount == 0
