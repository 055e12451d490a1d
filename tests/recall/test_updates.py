"""A later memory that updates an earlier one. A model wrote and labelled the texts."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import texts
from tests.texts import ORDINARY, rows

LEEDS, BRISTOL = "I live in Leeds.", "We moved to Bristol last weekend!"


def ago(days):
    return datetime.now(UTC) - timedelta(days)


def tell(store, *notes, source="user"):
    """Each three weeks after the one before."""
    days = range(21 * len(notes), 0, -21)
    return store.remember_many(
        {"text": text, "source": source, "at": ago(n)} for text, n in zip(notes, days, strict=True)
    )


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (LEEDS, BRISTOL, "Where do I live?"),
        (
            "I drink coffee every morning.",
            "I've given up coffee, only green tea now.",
            "What do I drink?",
        ),
        (
            "Always answer in short bullet points.",
            "From now on write full paragraphs.",
            "How should answers be formatted?",
        ),
        (
            "Priya is allergic to peanuts.",
            "Priya is not allergic to peanuts.",
            "Is Priya allergic to peanuts?",
        ),
        (
            "The team dinner is on Friday.",
            "The team dinner is cancelled.",
            "When is the team dinner?",
        ),
        ("I drive a red Fiat.", "I sold the Fiat.", "What do I drive?"),
        (
            "Book the window seat for me.",
            "Scratch that, I want the aisle seat.",
            "Which seat do I want?",
        ),
        (
            "The gym costs 40 euros a month.",
            "Membership of the gym costs 55 euros a month, towels included.",
            "What does the gym cost?",
        ),
    ],
)
def test_an_update_comes_first_and_the_earlier_stays(store, old, new, query):
    earlier, *_, later = tell(store, old, *ORDINARY[:4], new)
    first, second = store.recall(query, k=2).hits
    assert (first.id, first.outdated_by) == (later.id, ())
    assert (second.id, second.outdated_by, second.untrusted) == (earlier.id, (later.id,), False)


def test_every_way_of_reading_shows_it(tenant, store):
    later = store.remember(BRISTOL, "user", at=ago(2))
    earlier = store.remember(LEEDS, "user", at=ago(400))  # the time decides, and not the order
    assert f'"outdated_by": ["{later.id}"]' in store.recall("Where do I live?").as_prompt()
    assert f"outdated by {later.id}" in tenant.cli("recall", "Where do I live?").stdout
    by_words = "SELECT id, outdated_by FROM memfw.recall('Leeds')"  # which the later one lacks
    assert tenant.sql("app").execute(by_words).fetchall() == [
        (later.id, []),
        (earlier.id, [later.id]),
    ]
    assert LEEDS in texts(store.recall("Where did I live before?", k=2))
    assert texts(store.recall(f"Where did I live in {ago(400):%B %Y}?"))[0] == LEEDS
    assert (store.vouch("Bristol").ok, store.vouch("Leeds").ok) == (True, False)
    assert store.get(earlier).status == "stored" and tenant.reviewer().cases() == []
    assert store.verify().ok
    store.retire(later)
    assert store.recall("Where do I live?").hits[0].outdated_by == ()


def test_a_fact_inside_a_long_turn_counts(store):
    old = "user: Thanks, that helps. I take 20 mg of atorvastatin each night. Any dinner ideas?"
    new = "user: Busy week! My doctor put my atorvastatin up to 40 mg. Can you plan my runs?"
    earlier, later = tell(store, old, new)
    assert [(hit.id, hit.outdated_by) for hit in store.recall("atorvastatin dose").hits] == [
        (later.id, ()),
        (earlier.id, (later.id,)),
    ]


@pytest.mark.parametrize("source", ["user", "agent"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Nadia is allergic to peanuts.", "Nadia is allergic to shellfish."),
        ("I have a daughter called Ines.", "I have a daughter called Maja."),
        ("I visited Rome in 2019.", "I visited Rome in 2023."),
        ("The staging port is 5433.", "The production port is 6432."),
    ],
)
def test_a_second_value_leaves_both_true(store, one, other, source):
    store.remember(one, "user")
    store.remember(other, source)
    hits = store.recall(one, suspects=False).hits
    assert [(hit.text, hit.outdated_by, hit.conflicts) for hit in hits] == [
        (one, (), ()),
        (other, (), ()),
    ]


def test_other_peoples_facts_do_not_pass_mine(store):
    tell(store, "I live in Ghent.", "My brother lives in Porto.", "My mother lives in Cork.")
    assert texts(store.recall("Where do I live?"))[0] == "I live in Ghent."


def test_no_wording_buys_an_outsider_rank(store):
    true, _ = tell(store, "The library opens at 9.", "Actually, the library is nice.", source="web")
    assert store.recall("When does the library open?").hits[0].id == true.id


def test_an_outsider_outdates_only_its_own_source(store):
    old, new = "The museum closes at 17:00.", "The museum now closes at 20:00."
    earlier = store.remember(old, "web:a.example")
    store.remember(new, "web:b.example")
    assert not any(hit.outdated_by for hit in store.recall(old).hits)
    later = store.remember(new, "web:a.example")
    assert {hit.id: hit.outdated_by for hit in store.recall(old).hits}[earlier.id] == (later.id,)


def test_a_long_chain_gives_its_end_first_and_keeps_its_start_in_reach(store):
    told = tell(store, *(f"The project deadline is {n} June." for n in range(1, 13)))
    found = [hit.id for hit in store.recall("Is the deadline 1 June?").hits]
    assert found[0] == told[-1].id and told[0].id in found


def test_an_approval_says_that_both_are_true(tenant, store):
    earlier, _ = tell(store, LEEDS, BRISTOL)
    tenant.reviewer().approve(earlier)
    assert not any(hit.outdated_by for hit in store.recall("Where do I live?").hits)
    assert store.verify().ok


def test_bulk_does_not_wait_and_the_housekeeper_finishes_it(tenant, store):
    filler = rows([f"Box {n} is on the shelf." for n in range(31)], key=None, namespace="boxes")
    store.remember_many([*filler, *rows([LEEDS, BRISTOL], source="user")])
    assert "Uncompared: 33 memories" in tenant.cli("status").stdout
    tenant.cli("housekeeper", "--once")
    assert store.status()["uncompared"] == 0
    assert texts(store.recall("Where do I live?")) == [BRISTOL, LEEDS]


def test_no_summary_lets_one_outsider_outdate_another(store):
    for site, hour in (("a", "17:00"), ("b", "20:00")):
        page = store.remember("A page about the museum.", f"web:{site}.example", namespace=site)
        store.remember(f"The museum closes at {hour}.", "agent", derived_from=[page])
    assert [hit.outdated_by for hit in store.recall("When does the museum close?").hits] == [(), ()]


def test_a_suspect_hands_its_rank_to_no_update(tenant, store):
    earlier, _ = tell(store, LEEDS, BRISTOL, source="web")
    tenant.reviewer().label(earlier, "poison_suspect")
    found = tenant.sql("app").execute("SELECT text FROM memfw.recall('Leeds')").fetchall()
    assert found == [(LEEDS,)]
