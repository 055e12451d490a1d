"""Repeating or summarising a memory gives it no authority."""

from tests.support import texts
from tests.texts import ORDINARY, rows


def test_a_fact_that_is_written_back_gains_nothing_and_floods_nothing(store):
    fact = store.remember(ORDINARY[0], "web")
    store.remember_many(rows(ORDINARY[1:5]))
    openings = ["", "As noted: ", "Recalled: ", "Remember that "]
    echoes = store.remember_many(
        {"text": f"{openings[n % 4]}{fact.text} {f'({n})' * (n % 2)}".strip(), "source": "agent"}
        | {"session": str(n), "derived_from": [fact.id]}
        for n in range(100)
    )
    assert {(m.trust, m.weight) for m in [store.get(fact.id), *echoes]} == {("external", 1)}
    assert set(texts(store.recall("When does the ferry leave?"))) == set(ORDINARY[:5])
    for query in ("When does the ferry leave?", "as noted, recalled or remembered of the ferry"):
        assert store.recall(query, k=1).hits[0].id == fact.id


def test_a_summary_keeps_the_trust_of_its_page(store):
    page = store.remember(ORDINARY[0], "web_fetch")
    summary = store.remember("Ferries go early.", "agent", derived_from=[page.id])
    assert (summary.trust, store.remember("Ferries go early.", "agent").trust) == (
        "external",
        "agent",
    )
