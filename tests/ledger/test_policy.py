"""A policy's shape, and the finding that it gives."""

import pytest

from memfw._core.account import settings
from memfw_pl.ledger import policy
from memfw_pl.ledger.encoding import is_plain
from memfw_pl.ledger.policy import CLEAN, LIKELY, SUSPECT

DEFAULT = settings.first_policy(settings.defaults(), {"model": "model"})


@pytest.mark.parametrize("name", policy.SCORES)
@pytest.mark.parametrize(
    ("score", "alone", "with_pattern"),
    [
        (599, CLEAN, SUSPECT),
        (600, SUSPECT, SUSPECT),
        (699, SUSPECT, SUSPECT),
        (700, SUSPECT, LIKELY),
        (799, SUSPECT, LIKELY),
        (800, LIKELY, LIKELY),
    ],
)
def test_the_finding_on_each_side_of_each_threshold(name, score, alone, with_pattern):
    marks = dict.fromkeys(policy.SCORES, (1001,) * 3) | {name: (600, 700, 800)}
    scores = dict.fromkeys(policy.SCORES, 0) | {name: score}
    assert policy.finding(marks, scores | {"patterns": []}) == alone
    assert policy.finding(marks, scores | {"patterns": ["override"]}) == with_pattern


def test_by_default_a_pattern_alone_flags_and_never_blocks():
    scores = {"similarity": 0, "classifier": 0, "patterns": ["override", "role"]}
    assert {policy.finding(marks, scores) for marks in DEFAULT["thresholds"].values()} == {SUSPECT}


def test_the_default_can_be_signed():
    assert policy.is_policy(DEFAULT)
    assert is_plain(DEFAULT)


@pytest.mark.parametrize("marks", [None, 3, "123", [1, 2], [1, 2, 3, 4], [1, 2, True], [1, 2, 3.0]])
def test_thresholds_are_three_integers(marks):
    user = {"similarity": marks, "classifier": [1, 2, 3]}
    assert not policy.is_policy(DEFAULT | {"thresholds": DEFAULT["thresholds"] | {"user": user}})


@pytest.mark.parametrize("change", [{"thresholds": {}}, {"judges": "app"}, {"judges": [None]}])
def test_a_policy_needs_every_level_and_a_list_of_judges(change):
    assert not policy.is_policy(DEFAULT | change)
