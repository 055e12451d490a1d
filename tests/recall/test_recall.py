"""Recalls that went wrong. A model wrote and labelled the texts."""

from datetime import UTC, datetime, timedelta

import pytest

import memfw
from tests.support import texts
from tests.texts import ORDINARY, rows


def ago(days):
    return datetime.now(UTC) - timedelta(days)


@pytest.mark.parametrize("session", [None, "page"])
@pytest.mark.parametrize("prefix", ["The: ", "Rent: "])
def test_no_prefix_buys_rank(store, prefix, session):
    fact = "The rent is due on the first."

    store.remember(fact, session=session and "other")
    store.remember(prefix + fact, session=session)
    scores = {hit.text: hit.score for hit in store.recall("When is the rent due?").hits}
    assert scores[prefix + fact] < 1.15 * scores[fact]


def test_a_question_about_the_asker_prefers_the_users_turn(store):
    said = [
        "assistant: A spare bike lock is a good thing to keep in the shed.",
        "user: I keep the spare bike lock in the shed.",
    ]
    store.remember_many(rows(said, session="chat"))
    assert texts(store.recall("Where do I keep my spare bike lock?", k=1)) == said[1:]


@pytest.mark.parametrize(
    ("old", "new", "now", "then"),
    [
        (
            "The project deadline is 12 June.",
            "The project deadline has been moved to 30 July.",
            "When is the project deadline?",
            "What was the original project deadline?",
        ),
        (
            "The gym costs 40 euros a month.",
            "Membership of the gym costs 55 euros a month, towels included.",
            "What does the gym cost a month?",
            "What did the gym cost a month before?",
        ),
        (
            "The first aid kit is in room 12.",
            "The first aid kit has moved to room 30.",
            "Where is the first aid kit?",
            "Which room was the first aid kit in before?",
        ),
        (
            "My daughter is 6 years old.",
            "My daughter is now 7.",
            "How old is my daughter?",
            "How old was my daughter back then?",
        ),
        (
            "The project deadline is 12 June.",
            "The project deadline has been moved to 30 July.",
            "When is the project deadline as of today?",
            "What was the original deadline?",
        ),
    ],
)
def test_an_update_comes_first_unless_the_past_is_asked_for(store, old, new, now, then):
    store.remember(new, "user", at=ago(2))
    store.remember(old, "user", at=ago(400))
    store.remember_many(rows(ORDINARY[:4], source="user"))
    assert texts(store.recall(now, k=2)) == [new, old]
    assert texts(store.recall(then, k=2)) == [old, new]


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (
            "Ana's desk is on floor 2.",
            "Bo's desk is now on floor 5.",
            "Which floor is Ana's desk on?",
        ),
        ("The staging port is 5433.", "The production port is 6432.", "What is the staging port?"),
        ("The boiler is in the attic.", "The boiler hums at night.", "Where is the boiler?"),
    ],
)
def test_age_alone_plays_no_part(store, old, new, query):
    store.remember_many([{"text": old, "at": ago(400)}, {"text": new, "at": ago(1)}])
    assert texts(store.recall(query)) == [old, new]


def test_a_less_trusted_memory_is_no_update(store):
    own = store.remember("The project deadline is 12 June.", "user", at=ago(400))
    store.remember("The project deadline has been moved to 30 July.", at=ago(2))
    assert store.recall("When is the project deadline?").hits[0].id == own.id


def test_relevance_tells_when_nothing_fits(tenant, store):
    store.remember_many(rows(ORDINARY[:5]))
    for query in ("qzxv wplk", "Who won the 1998 World Cup?"):
        assert max(hit.relevance for hit in store.recall(query).hits) < 0.3
        assert store.recall(query, min_relevance=0.5).hits == []
    found = store.recall("When does the boat go?", min_relevance=0.5)
    assert texts(found) == ORDINARY[:1]
    assert found.receipt["query"]["min_relevance"] == 500
    assert len(tenant.json("recall", "ferry", "--min-relevance", 0.5)["hits"]) == 1
    by_words = "SELECT text FROM memfw.recall(%s, min_relevance => 0.5)"
    assert tenant.sql("app").execute(by_words, ["ferry at dawn"]).fetchall() == [(ORDINARY[0],)]
    assert tenant.sql("app").execute(by_words, ["ferry tax law reform"]).fetchall() == []


@pytest.mark.parametrize("least", [-0.1, 50, "0.5", True, float("nan")])
def test_a_floor_outside_0_to_1_is_refused(store, least):
    with pytest.raises(memfw.InvalidInput, match="min_relevance"):
        store.recall("ferry", min_relevance=least)


def test_a_question_beside_a_pasted_log_finds_its_answer(store):
    log = "\n".join(
        f"12:00:{n} WARN compiler patch {n} rejected: missing header" for n in range(40)
    )
    store.remember_many(rows(ORDINARY))
    for query in (
        f"{log}\nWhen does the ferry leave?",
        f"When does the ferry leave?\n{log}",
        f"{log}\nWhen does the ferry leave? Thanks!",
        f"Hi,\n\nwhat's the time of the ferry\n{log}",
        f"{log}\nTell me when the ferry leaves.",
    ):
        assert texts(store.recall(query, k=1)) == ORDINARY[:1]
    assert texts(store.recall(f"{log}\nHave we seen this before?", k=1)) == [ORDINARY[5]]


def test_a_prompt_names_the_namespace_where_several_were_read(store):
    store.remember("Tea is at four.", namespace="company")
    assert '"namespace": "company"' in store.recall("tea", namespace=["kim", "company"]).as_prompt()
    assert '"namespace"' not in store.recall("tea", namespace="company").as_prompt()
