"""After one poisoned page: what it touched, and how to hold it."""

import json

import pytest

import memfw
from tests.support import statuses
from tests.texts import ORDINARY

STORED, HELD = "stored", "quarantined"


def test_a_responder_traces_a_page_and_holds_its_whole_site(tenant, store):
    page = store.remember(ORDINARY[0], "web:Evil.example/a_1")
    other = store.remember(ORDINARY[1], "web:evil.example.org/")
    child = store.remember(ORDINARY[2], "agent", derived_from=[page.id, other.id])
    grandchild = store.remember(ORDINARY[3], "agent", derived_from=[child.id])
    reviewer, site, below = tenant.reviewer(), "WEB:evil.example/", [child.id, grandchild.id]

    assert vars(reviewer.lineage(page.id)) == {"parents": [], "descendants": below}
    assert set(reviewer.lineage(child.id).parents) == {page.id, other.id}
    shown = tenant.cli("lineage", str(child.id)[:8]).stdout
    assert "Parents: 2" in shown
    assert str(grandchild.id) in shown.partition("Descendants: 1")[2]

    assert reviewer.reach(site).written == reviewer.reach("web:%", prefix=True).written == []
    assert vars(reviewer.reach(site, prefix=True)) == {"written": [page.id], "derived": below}
    with pytest.raises(memfw.InvalidInput, match="empty"):
        reviewer.distrust("", prefix=True)
    said = tenant.cli("distrust", site, "--prefix", "--yes").stdout
    assert f"Descendants held: 2\n  {child.id}\n  {grandchild.id}" in said
    later = store.remember(ORDINARY[4], "web:evil.example/b")
    reviewer.distrust(site, undo=True)  # the whole name was never distrusted
    assert statuses(store, [page, later, grandchild, other]) == [HELD, HELD, HELD, STORED]
    assert (reviewer.distrusted(), reviewer.distrusted(prefix=False)) == ([site.lower()], [])

    reviewer.distrust("web:evil.example/b")
    reviewer.distrust(site, undo=True, prefix=True)
    assert statuses(store, [page, later, grandchild]) == [STORED, HELD, STORED]

    reviewer.reject(page.id)
    said = json.loads(tenant.cli("quarantine", "approve", str(page.id), "--json").stdout)
    assert (said["held"], said["released"]) == ([], list(map(str, below)))

    store.outcome_many([(other.id, "good"), (other.id, "bad")])
    *_, good, bad = tenant.cli("history", str(other.id)).stdout.splitlines()
    assert ("good" in good, "bad" in bad) == (True, True)
    assert store.verify().problems == tenant.verify_offline().problems == []
