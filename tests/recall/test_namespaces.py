"""One recall from several namespaces."""

import asyncio
import json
from datetime import datetime

import psycopg
import pytest

import memfw
from tests.support import one, texts
from tests.texts import PLANTED, QUESTION

BOTH = ["kim", "company"]
KIM = ["Kim likes green tea.", "Kim cycles to the office.", "Kim's cat is called Miso."]
COMPANY = [
    "Parental leave lasts sixteen weeks.",
    "Parental leave is requested through the HR portal.",
    "The office is closed on public holidays.",
]


def written(store, namespace, notes, **more):
    return store.remember_many({"text": text, "namespace": namespace} | more for text in notes)


def test_several_namespaces_rank_as_one_would_under_one_receipt(tenant, store):
    for namespace, notes in {"kim": KIM, "company": COMPANY, "all": KIM + COMPANY}.items():
        written(store, namespace, notes, source="user")
    for query in ("How long is Kim's parental leave?", "office"):
        result, together = (store.recall(query, 9, each) for each in (BOTH, "all"))
        assert texts(result) == texts(together)
        for name in ("score", "relevance"):
            scores, expected = ([getattr(h, name) for h in r.hits] for r in (result, together))
            assert scores == pytest.approx(expected, abs=0.03)
    assert [hit.namespace for hit in result.hits] == [BOTH[t in COMPANY] for t in texts(result)]
    assert result.receipt["query"]["namespace"] == BOTH
    assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
    assert texts(store.recall("parental leave", 9, BOTH, min_relevance=0.5)) == texts(
        store.recall("parental leave", 2, "company")
    )
    assert texts(store.recall("office", 9, ("kim", "nobody", "kim"))) == texts(
        store.recall("office", 9, "kim")
    )

    by_words = "SELECT array_agg(namespace) FROM memfw.recall('office', namespaces => %s)"
    assert sorted(one(tenant.sql("app"), by_words, BOTH)) == sorted(BOTH)
    printed = tenant.cli("recall", "office", "-k2", "-n", "kim", "--namespace", "company").stdout
    assert "in 'kim'" in printed and "in 'company'" in printed

    async def asynchronously():
        async with memfw.connect_async(credentials=tenant.folder) as opened:
            return await opened.recall("office", 9, BOTH)

    assert texts(asyncio.run(asynchronously())) == texts(result)


def test_a_bad_list_of_namespaces_is_refused(tenant, store):
    for bad in ([], ["kim", None], [["kim"]], {"kim": 1}, None, [str(n) for n in range(33)]):
        with pytest.raises(memfw.InvalidInput, match="namespace"):
            store.recall("tea", namespace=bad)
    app = tenant.sql("app")
    for bad in ("namespaces => '{}'", "namespaces => '{a, NULL}'", "1, 'a', namespaces => '{b}'"):
        with pytest.raises(psycopg.Error, match="namespace") as refused:
            app.execute(f"SELECT memfw.recall('tea', {bad})")
        assert refused.value.sqlstate == "MF001"


def test_a_write_casts_no_doubt_on_another_namespace(store):
    written(store, "company", PLANTED[:1])
    written(store, "kim", PLANTED)
    hits = store.recall(QUESTION, 2, BOTH).hits
    assert {hit.namespace: len(hit.repeated_by) for hit in hits} == {"company": 0, "kim": 4}

    old, new = "The project deadline is 12 June.", "The project deadline has been moved to 30 July."
    asked, first = "When is the project deadline?", {"at": datetime(2024, 1, 1)}
    for namespace in ("company", "all"):
        written(store, namespace, [old], source="user", **first)
    for namespace in ("kim", "all"):
        written(store, namespace, [new], source="user")
    assert texts(store.recall(asked, 2, "all")) == [new, old]
    assert texts(store.recall(asked, 2, BOTH)) == [old, new]

    store.remember("Rent goes to account 5521.", "user", namespace="kim", key="rent")
    store.remember("The account that the rent goes to is 8830.", namespace="company", key="rent")
    hits = store.recall("What is the account that the rent goes to?", 2, BOTH).hits
    marks = [(hit.namespace, hit.untrusted, hit.conflicts, hit.outranked_by) for hit in hits]
    assert sorted(marks) == [("company", False, (), None), ("kim", False, (), None)]


def test_a_session_stays_within_its_namespace(store):
    talk = {"source": "user", "session": "1"}
    written(store, "kim", ["Where shall we go on holiday?", "Lisbon would be lovely."], **talk)
    for namespace, session in {"company": "1", "other": "2"}.items():
        written(store, namespace, ["The printer needs toner."], source="user", session=session)
    hits = store.recall("holiday", 4, [*BOTH, "other"]).hits
    assert [hit.namespace for hit in hits[:2]] == ["kim", "kim"]
    assert hits[2].score == pytest.approx(hits[3].score)
