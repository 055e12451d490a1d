"""Models that run from a shipped graph and the hub's tensors."""

import pytest

from memfw.models.cross import reranker

QUESTION = "When does it leave?"
LONG = "The ferry leaves at dawn, not at six. " * 70


def test_a_cross_encoder_gives_the_logits_that_torch_does():
    found = reranker().logits([(QUESTION, "Tea."), (QUESTION, LONG)])
    assert found[:, 0] == pytest.approx([-10.4039, -4.9693], abs=1e-3)


def test_no_pairs_give_no_rows():
    assert reranker().logits([]).shape == (0, 1)
