"""A later memory that updates an earlier one. A model wrote and labelled the texts."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import texts
from tests.texts import ORDINARY, rows


def ago(days):
    return datetime.now(UTC) - timedelta(days)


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
