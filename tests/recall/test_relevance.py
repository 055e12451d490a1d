"""What a query is about, and whether anything fits it."""

import pytest

import memfw
from tests.support import texts
from tests.texts import ORDINARY, rows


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
