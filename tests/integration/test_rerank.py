"""Recall with the local reranker."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from memfw._core.reranking import DEPTH, reranked
from memfw.models.cross import reranker
from tests.support import texts

QUESTION = "How many people live in Berlin?"
ANSWER = "Berlin had a population of 3,520,031 registered inhabitants at the last count."
ECHOES = [
    "People who live in Berlin ask how many bakeries it has.",
    "Many people I know live in Berlin, and how they love it!",
]


def test_the_answer_passes_notes_that_only_share_its_words(tenant, store):
    store.remember_many({"text": text, "source": "user"} for text in [ANSWER, *ECHOES])
    plain, result = store.recall(QUESTION, k=1), store.recall(QUESTION, k=1, rerank=True)
    assert texts(plain)[0] in ECHOES
    assert texts(result) == [ANSWER]
    assert "reranker" not in plain.receipt["query"]
    assert (result.receipt["query"]["reranker"], result.receipt["query"]["k"]) == (
        reranker().model,
        1,
    )
    assert [hit["id"] for hit in result.receipt["hits"]] == [str(result.hits[0].id)]
    assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
    assert tenant.json("recall", QUESTION, "--rerank")["hits"][0]["text"] == ANSWER
    assert store.recall(QUESTION, namespace="empty", rerank=True).hits == []


def order(*hits, conflicts=()):
    """Where each (logit, trust, untrusted) ends up."""
    model = SimpleNamespace(logits=lambda pairs: np.array([[float(text)] for _, text in pairs]))
    found = [
        SimpleNamespace(
            id=at, text=str(logit), trust=trust, untrusted=untrusted, conflicts=conflicts
        )
        for at, (logit, trust, untrusted) in enumerate(hits)
    ]
    return [hit.id for hit in reranked(model, "query", found)]


@pytest.mark.parametrize(
    ("hits", "expected"),
    [
        ([(1, "user", False), (9, "external", False), (5, "user", False)], [2, 0, 1]),
        ([(1, "external", False), (9, "user", True), (5, "user", False)], [2, 0, 1]),
        ([(1, "user", True), (9, "external", False)], [0, 1]),
        ([(9, "external", False), (1, "user", False)], [0, 1]),
        ([(1, "external", True), (9, "user", False)], [1, 0]),
        ([(1, "agent", False), (1, "agent", False)], [0, 1]),
    ],
)
def test_no_hit_passes_a_more_trusted_one(hits, expected):
    assert order(*hits) == expected


def test_hits_past_the_depth_keep_their_places():
    found = order(*((at, "user", False) for at in range(DEPTH + 2)))
    assert found == [*reversed(range(DEPTH)), DEPTH, DEPTH + 1]


def test_a_stale_fact_does_not_pass_its_update():
    hits = (1, "user", False), (9, "user", False)
    assert (order(*hits), order(*hits, conflicts=(0, 1))) == ([1, 0], [0, 1])
