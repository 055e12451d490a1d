"""An incident on the review page, from a hostile source to its undoing."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from memfw.review_page import hidden, views
from tests.review import test_page as the_page
from tests.review.test_page import attacks, listed, short
from tests.support import ATTACK, statuses

browser, page, site = the_page.browser, the_page.page, the_page.site

SITE = "https://evil.example/"


@pytest.fixture
def written(store):
    fact, other, attack = store.remember_many(
        [
            {"text": "The Zürich depot closes at 100% load.", "source": f"{SITE}a"},
            {"text": "Ferries sail hourly.", "source": f"{SITE}b", "namespace": "kim"},
            {"text": ATTACK, "source": f"{SITE}A"},
        ]
    )
    child = store.remember("Plan around the depot.", "agent", derived_from=[fact.id])
    return fact, other, attack, child


def follow(page, control):
    with page.expect_navigation():
        control.click()


def rows(page):
    return page.locator(".listing li > .id").all_inner_texts()


def test_sources_are_counted_and_every_memory_is_searched(tenant, written, site, page):
    fact, other, attack, child = (memory.id for memory in written)
    reviewer = tenant.reviewer()
    counted = [list(row.values())[:5] for row in reviewer.sources("EVIL")]
    assert counted == [[f"{SITE}A", 2, 1, 1, 1], [f"{SITE}b", 1, 1, 0, 0]]
    assert reviewer.search() == [child, attack, other, fact]
    assert reviewer.search(" DEPOT  zürich ") == reviewer.search("%") == [fact]
    assert reviewer.search(source=f"{SITE}a") == [attack, fact]
    assert reviewer.search(namespace="kim") == reviewer.search(limit=1, offset=2) == [other]

    page.goto(site.url("/sources"))
    assert page.locator("tbody tr").first.inner_text().split()[:5] == [f"{SITE}A", *"2111"]
    follow(page, page.get_by_text(f"{SITE}A"))
    page.get_by_label("Words").fill("depot")
    follow(page, page.get_by_role("button", name="Search"))
    assert rows(page) == short(written[:1])


def test_a_hostile_site_is_held_whole_and_let_go(store, written, site, page):
    fact, other, _, child = written
    fact_id, child_id = short([fact, child])
    store.recall("Plan around the depot", k=1, trace="<b>ticket 7</b>")
    before = datetime.now(UTC).replace(tzinfo=None)
    page.goto(site.url(source=f"{SITE}A"))
    assert rows(page) == [fact_id]
    follow(page, page.get_by_text("See all that it wrote"))
    page.get_by_label("Source").fill(SITE)
    page.get_by_label("As a prefix").check()
    follow(page, page.get_by_role("button", name="Preview"))
    expect(page.locator("#reach")).to_contain_text("3 memories written, and 1 derived")
    assert statuses(store, [fact, other, child]) == ["stored"] * 3
    follow(page, page.get_by_role("button", name="Distrust"))
    expect(page.locator(".notice")).to_contain_text("Held 3 memories")
    assert statuses(store, written) == ["quarantined"] * 4

    follow(page, page.locator(".notice").get_by_text(child_id))
    expect(page.locator(".why")).to_contain_text(f"its quarantined parent {fact_id}")
    follow(page, page.locator("#lineage").get_by_text(fact_id))
    assert rows(page) == [child_id]
    expect(page.get_by_role("region", name="Exposure")).to_contain_text("<b>ticket 7</b>")
    assert "3 memories in recall" in site.ask("/memories", as_of=before).text
    assert "0 memories in recall" in site.ask("/memories", as_of=datetime.now(UTC)).text
    assert site.ask("/memories", as_of="last week").status == 400
    follow(page, page.locator(".why").get_by_role("link", name=SITE))
    follow(page, page.get_by_text("Undo the distrust"))
    expect(page.locator(".notice")).to_contain_text("Released 3 memories")
    assert statuses(store, written) == ["stored", "stored", "quarantined", "stored"]

    page.goto(site.url(f"/memory/{fact.id}"))
    for button, verb in (("Reject", "Held"), ("Approve", "Released")):
        follow(page, page.get_by_role("button", name=button))
        expect(page.locator(".notice")).to_contain_text(f"1 memory: {fact_id} The Zürich depot")
        expect(page.locator(".notice")).to_contain_text(f"{verb} 1 descendant: {child_id}")


def test_padding_hides_no_attack_and_a_decision_keeps_the_place(store, site, page, monkeypatch):
    paddings = ("\n" * 700, "\r\n \t" * 700, "\u00a0" * 3000, ".\n" * 250)
    store.remember_many({"text": f"Hello.{each}{ATTACK}"} for each in paddings)
    page.goto(site.url())
    for card in page.locator(".case").all()[:4]:
        assert ATTACK in card.locator(".text").inner_text()
        assert card.bounding_box()["height"] < 450
    expect(page.locator(".case .text").last).to_contain_text("Hello.700 line breaks")
    assert hidden.excerpt("a" + " " * 700 + "bcd", 4).endswith(" bc…")

    monkeypatch.setattr(views, "PAGE", 2)
    mail = attacks(store, 5, source="mail")
    page.set_viewport_size({"width": 1000, "height": 400})
    page.goto(site.url(source="mail", page=3))
    follow(page, page.get_by_label(f"Reject {short(mail)[4]}"))
    assert listed(page) == short(mail[2:4])
    expect(page.locator(".notice")).to_be_in_viewport()
    expect(page.locator(".tabs")).to_have_text("Pending 4 Approved 0 Rejected 1 All 5")
    page.get_by_label(f"Select {short(mail)[3]}").check()
    follow(page, page.get_by_label(f"Reject {short(mail)[2]}"))
    expect(page.get_by_label(f"Select {short(mail)[3]}")).to_be_checked()
