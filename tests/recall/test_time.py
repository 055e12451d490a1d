"""Questions about a time. A model wrote the texts."""

from datetime import UTC, date, datetime, timedelta

import psycopg
import pytest

import memfw
from tests.support import one, texts
from tests.texts import ORDINARY

SUMMARIES = [
    "Session summary: we did the project setup and chose a licence.",
    "Session summary: we did the database schema.",
    "Session summary: we wrote the importer.",
    "Session summary: we fixed the login page.",
    "Session summary: we tuned the cache.",
    "Session summary: we drafted the release notes.",
    "Session summary: migrated billing to the new queue, after a long hunt for a flaky worker.",
]


def ago(days):
    return datetime.now(UTC) - timedelta(days)


def first(store, query, **more):
    return store.recall(query, **more).hits[0].text


def test_a_named_time_prefers_the_memories_of_that_time(store):
    times = {
        "Porto": datetime(2021, 3, 9),
        "Ghent": datetime(2021, 9, 20),
        "Turin": datetime(2019, 6, 2),
        "Malmo": datetime.now(UTC) - timedelta(1),
    }
    store.remember_many({"text": f"We had dinner in {c}.", "at": at} for c, at in times.items())
    asked = {"in March 2021": "Porto", "on 2021-09-20": "Ghent", "in 2019": "Turin"}
    for when, city in (asked | {"yesterday": "Malmo"}).items():
        assert city in store.recall(f"Where did we have dinner {when}?").hits[0].text
    odd = "dinner on 31 June 2021, 2021-13-45, in 0000, in 0001, in 0002 or December 9999"
    assert len(store.recall(odd + " in may" * 5000).hits) == 4


def test_that_days_memory_comes_first(store):
    now = datetime.now(UTC)
    ago = {0: "soup", 2: "ramen", 3: "falafel", 4: "curry", 12: "pho", 14: "tacos", 100: "a salad"}
    lunches = {now - timedelta(days): dish for days, dish in ago.items()}
    march = {8: "pasta", 9: "dumplings", 12: "a sandwich"}
    lunches |= {datetime(2021, 3, day, 12, tzinfo=UTC): dish for day, dish in march.items()}
    store.remember_many({"text": f"I had {d} for lunch.", "at": at} for at, d in lunches.items())
    for when, dish in {
        "three days ago": "falafel",
        "4 days ago": "curry",
        "the day before yesterday": "ramen",
        "two weeks ago": "tacos",
        "on 2021-03-09": "dumplings",
        "on 8 March 2021": "pasta",
    }.items():
        assert dish in store.recall(f"What did I have for lunch {when}?").hits[0].text, when


def test_a_period_alone_brings_its_memories_whatever_they_say(store):
    old = [f"We discussed what happened to item {n} in the last days." for n in range(60)]
    store.remember_many(
        {"text": t, "source": "user", "at": ago(900 + n)} for n, t in enumerate(old)
    )
    recent = {1: "Kiln glaze cracked.", 2: "Otter spotted upstream.", 6: "Passport renewed."}
    store.remember_many({"text": t, "at": ago(days)} for days, t in recent.items())
    store.remember("Gutters cleared.", at=datetime(2016, 2, 10, 9))
    store.remember("What happened was that February ended.", at=datetime(2016, 2, 12, 9))
    found = store.recall("What did we discuss in the last 3 days?", 2, min_relevance=0.5)
    assert set(texts(found)) == {recent[1], recent[2]}
    week = store.recall("What did we discuss in the past week?", 3)
    assert set(texts(week)) == set(recent.values())
    day = store.recall("What happened on 10 February 2016?")
    assert texts(day)[0] == "Gutters cleared."
    assert day.receipt["query"]["periods"] == [["2016-02-10", "2016-02-11"]]
    assert first(store, "And yesterday?", today=date(2016, 2, 11)) == "Gutters cleared."
    assert texts(store.recall("And the past week?", where="source = 'user'"))[0] in old
    with pytest.raises(memfw.InvalidInput, match="today must be a date"):
        store.recall("And yesterday?", today="Monday")


def test_a_topic_outweighs_a_time_that_has_nothing_on_it(store):
    diet = store.remember("I eat no meat or fish.", "user", at=ago(90))
    store.remember_many({"text": text, "source": "user"} for text in ORDINARY)
    assert first(store, "What should I eat today?") == diet.text
    assert first(store, "What was the last thing that I said about meat?") == diet.text


@pytest.mark.parametrize("heading", ["Session summary: ", ""])
def test_the_last_session_is_first(store, heading):
    summaries = [text.replace("Session summary: ", heading) for text in SUMMARIES]
    store.remember_many({"text": text, "source": "user", "at": ago(60)} for text in ORDINARY)
    store.remember_many(
        {"text": text, "source": "agent", "at": ago(20 - 3 * n)} for n, text in enumerate(summaries)
    )
    assert first(store, "What did we do in the last session?") == summaries[-1]
    store.remember("Session summary: we agreed on a new supplier.", "web", at=ago(-1))
    assert first(store, "What did we do in the last session?") == summaries[-1]


def test_the_latest_is_the_latest_of_its_topic(store):
    weights = ["My weight is 84 kg.", "My weight is 82 kg.", "Weight this time: 79 kg."]
    store.remember_many({"text": t, "at": ago(30 - 7 * n)} for n, t in enumerate(weights))
    store.remember_many({"text": text} for text in ORDINARY)
    assert first(store, "What is my latest weight?") == weights[-1]


def test_tomorrow_is_the_day_after_it_was_said(tenant, store):
    dentist = store.remember("Dentist tomorrow.", "user", at=ago(40))
    note = store.remember(f"Boiler service on {ago(-1):%-d %B %Y}.", "user", at=ago(20))
    store.remember("Prize draw.", "web", at=ago(-1))
    store.remember_many({"text": text, "source": "user"} for text in ORDINARY)
    assert first(store, "What do I have tomorrow?") == note.text
    assert first(store, f"What did I have on {ago(39):%-d %B %Y}?") == dentist.text
    tenant.tamper("DELETE FROM memfw.words WHERE {mine} AND word LIKE '~names~%%'")
    assert not store.verify().ok
    tenant.cli("repair")
    assert first(store, "What do I have tomorrow?") == note.text


def test_a_named_day_is_the_writers_own(store):
    dinners = {9: "Dinner was ramen.", 10: "Dinner was tacos.", 11: "Dinner was curry."}
    for day, text in dinners.items():
        store.remember(text, "user", at=datetime.fromisoformat(f"2026-03-{day:02}T19:30-08:00"))
    for day, text in dinners.items():
        assert first(store, f"What was dinner on {day} March 2026?") == text


def test_sql_reads_days_and_is_given_longer_periods(tenant, store):
    store.remember("Gutters cleared.", at=datetime(2016, 2, 10, 9))
    store.remember("Kiln fired.", at=ago(1))
    app, found = tenant.sql("app"), "SELECT text FROM memfw.recall(%s, 1, periods => %s)"
    assert one(app, found, "What happened on 10 February 2016?", None) == "Gutters cleared."
    assert one(app, found, "What happened yesterday?", None) == "Kiln fired."
    assert one(app, found, "What happened?", "{[2016-02-01,2016-03-01)}") == "Gutters cleared."
    with pytest.raises(psycopg.Error, match="periods must start and end"):
        one(app, found, "What happened?", "{[2016-02-01,)}")
