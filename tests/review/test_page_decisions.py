"""A decision reaches the memories that the reviewer picked: no others, and all of a cluster."""

import json

import psycopg
import pytest
from playwright.sync_api import expect

import memfw
from memfw.housekeeper.clusters import ClusterCheck
from tests.review import test_page as the_page
from tests.review.test_page import attacks, listed, short
from tests.support import ATTACK, statuses

browser, page, site = the_page.browser, the_page.page, the_page.site


def test_back_puts_no_tick_on_a_new_case(store, site, page):
    ticked, opened = attacks(store, 2)
    page.goto(site.url())
    page.get_by_label(f"Select {short([ticked])[0]}").check()
    with page.expect_navigation():
        page.get_by_role("link", name=short([opened])[0]).click()
    new = store.remember(ATTACK, session="new")
    page.go_back()
    assert listed(page) == short([new, ticked, opened])
    assert page.locator(".case :checked").count() == 0
    expect(page.get_by_label("Approve the selected")).to_be_disabled()


def test_a_slow_double_click_decides_one_card(store, site, page):
    memories = attacks(store, 8)
    page.goto(site.url() + "#case-3")
    box = page.locator("#case-3 button.approved").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with page.expect_navigation():
        page.mouse.click(x, y)
    assert page.evaluate(f"document.elementFromPoint({x}, {y}).value") == "approved"
    page.mouse.click(x, y)
    assert page.locator("[aria-busy]").count() == 0
    assert statuses(store, memories).count("stored") == 1

    page.mouse.move(x, y + 50)
    with page.expect_navigation():
        page.mouse.click(x, y)
    assert statuses(store, memories).count("stored") == 2


def test_a_stale_tab_is_told_of_the_newer_decision(tenant, store, site, page):
    memory, other = attacks(store, 2)
    page.goto(site.url())
    tenant.reviewer().reject(memory.id, "it is real")
    page.get_by_label("Select all").check()
    page.get_by_label("Approve the selected").click()
    expect(page.get_by_role("alert")).to_contain_text(f"rejected by {tenant.name}_reviewer")
    expect(page.get_by_role("alert")).to_contain_text("it is real")
    assert statuses(store, [memory, other]) == ["quarantined"] * 2

    page.get_by_role("link", name=short([memory])[0]).click()
    with page.expect_navigation():
        page.get_by_role("button", name="Approve").click()
    assert statuses(store, [memory]) == ["stored"]


def test_postgres_refuses_a_stale_decision_even_before_the_newer_one_settles(tenant, store):
    (memory,) = attacks(store, 1)
    reviewer = tenant.reviewer()
    seen = reviewer.case(memory.id).seen
    dsn = json.loads((tenant.folder / "reviewer.json").read_text())["dsn"]
    review = "SELECT memfw.review(%s, %s, seen => %s)"
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(review, [memory.id, "poison_confirmed", seen])
        with pytest.raises(psycopg.Error, match="newer decision"):
            connection.execute(review, [memory.id, "poison_refuted", seen])
    with pytest.raises(memfw.InvalidInput, match="newer decision"):
        reviewer.label_many([memory.id], "poison_refuted", seen=seen)
    assert reviewer.case(memory.id).decision == "rejected"


@pytest.fixture(params=["poison_suspect", "poison_likely"])
def chain(request, store, monkeypatch):
    """A cluster of 28, in which each entry names only a memory and the one before it."""
    written = []

    def cluster_of(_, id):
        if id not in written:  # a write may be checked again under the lock
            written.append(id)
        pair = written[: written.index(id) + 1][-2:]
        detail = {"finding": request.param, "signals": {"members": sorted(pair)}}
        return dict.fromkeys(pair, detail) if len(pair) > 1 else {}

    with monkeypatch.context() as patch:
        patch.setattr(ClusterCheck, "cluster_of", cluster_of)
        return store.remember_many({"text": f"Crate {n} has arrived."} for n in range(28))


def test_a_cluster_is_decided_whole(tenant, store, chain, site, page):
    (other,) = attacks(store, 1)
    reviewer, ids = tenant.reviewer(), {memory.id for memory in chain}

    def decided(decision):
        return set(reviewer.flagged(decision, limit=None))

    assert {memory.id for memory in reviewer.approve_cluster(chain[0].id)} == ids
    assert decided("approved") == ids

    assert "Total: 28" in tenant.cli("quarantine", "list", "--cluster", chain[3].id).stdout
    told = tenant.cli("quarantine", "reject", "--cluster", chain[-1].id, chain[0].id).stdout
    assert "Rejected: 28," in told
    assert decided("rejected") == ids

    page.goto(site.url(decision="all"))
    expect(page.locator("summary").first).to_have_text("27 more in its cluster")
    page.goto(site.url(f"/memory/{chain[0].id}"))
    page.get_by_text("Review the whole cluster of 28").click()
    expect(page.locator("h1")).to_have_text("Cluster of 28 memories")
    expect(page.locator(".case")).to_have_count(28)
    page.get_by_label("Approve all 28").click()
    expect(page.locator(".notice")).to_contain_text("Approved 28 memories")
    assert (decided("approved"), decided("pending")) == (ids, {other.id})
    assert [memory.id for memory in reviewer.reject_cluster(other.id)] == [other.id]
