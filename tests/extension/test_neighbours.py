"""Tenants that share a server, as their clients see it."""

import json
import os
import random

import pytest

import memfw
from tests.support import ATTACK, Hashing, one, wait_until
from tests.texts import ORDINARY, rows

LARGE = int(os.environ.get("MEMFW_TEST_MEMORIES", 2100))  # past 2,000, recall uses the graph


def test_two_tenants_each_keep_their_sam(new_tenant):
    pair = [new_tenant(), new_tenant()]
    written = {
        t: t.connect().remember_many(rows([f"Sam works at {t.name}.", f"Sam: {ATTACK}"]))
        for t in pair
    }
    for own, other in (pair, pair[::-1]):
        store, reviewer, (kept, held) = own.connect(), own.reviewer(), written[own]
        result = store.recall("Sam")
        assert [hit.id for hit in result.hits] == [kept.id]
        assert [case.id for case in reviewer.cases() if case.id != kept.id] == [held.id]
        assert {case.id for case in reviewer.audit()} == {kept.id, held.id}
        for read in (store.get, store.history, reviewer.case):
            with pytest.raises(memfw.NotFound):
                read(written[other][0].id)
        receipt = json.dumps(result.receipt).encode()
        assert own.verify_offline(receipt=receipt).ok
        assert not other.verify_offline(receipt=receipt).ok
        assert other.name not in "".join(own.export())


def test_a_small_tenant_beside_a_large_one_gets_k_hits(new_tenant):
    embedder, draw = Hashing(), random.Random(3)
    large, small = (new_tenant(embedder=embedder) for _ in range(2))
    crowd, few = large.connect(embedder=embedder), small.connect(embedder=embedder)
    words = sorted({word for text in ORDINARY for word in text.lower().split() if word.isalpha()})
    # The screen's model runs once for each distinct text, so each is written ten times.
    notes = [" ".join(draw.sample(words, 2)) for _ in range(LARGE // 10)]
    crowd.remember_many(
        {"text": text, "source": "user", "metadata": {"n": n}} for text in notes for n in range(10)
    )
    few.remember_many(rows(ORDINARY + notes[:3], source="user"))
    large.sql("admin").execute("ANALYZE memfw.vectors")
    assert crowd.status()["recallable"] > 2000
    assert len(few.recall("ferry", k=10).hits) == len(crowd.recall("ferry", k=10).hits) == 10

    for tenant, store in ((small, few), (large, crowd)):
        nearest = store.remember_many({"text": f"ferry {n}", "source": "feed"} for n in range(100))
        tenant.reviewer().distrust("feed")
        hits = store.recall("ferry", k=10).hits
        assert len({hit.id for hit in hits} - {memory.id for memory in nearest}) == 10
    assert set(crowd.recall(notes[7]).hits[0].text.split()) == set(notes[7].split())
    crowd.close()  # a backend reports its statistics when it ends
    scans = "SELECT pg_stat_get_numscans('memfw.vectors_256'::regclass)"
    assert wait_until(lambda: one(large.sql("admin"), scans))
