"""When a memory is held."""

import pytest

from memfw_pl.ledger.containment import is_held
from memfw_pl.ledger.entry import Head, Heads


def labelled(label):
    return Heads(Head("", 0, {}), label and Head("", 0, {"label": label}))


@pytest.mark.parametrize(
    ("source", "parents", "held"),
    [
        ("Forum", [], True),
        ("forums", ["unverified", "poison_suspect", "poison_refuted"], False),
        ("wiki", ["unverified", "poison_likely"], True),
        ("wiki", ["poison_confirmed"], True),
        ("wiki", [None], True),
    ],
)
def test_a_distrusted_source_or_a_quarantined_or_unscreened_parent_holds(source, parents, held):
    assert is_held({"source": source, "derived_from": parents}, {"forum"}, labelled) is held
