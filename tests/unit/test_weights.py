"""The weight rule, over every weight and every sum that tanh tells apart."""

from decimal import Decimal
from itertools import accumulate

import pytest

from memfw_pl.ledger.weights import reweigh

WEIGHTS = range(100, 3001)
SUMS = range(-20, 21)  # further out, tanh is 1 to within a double's precision


def weights_after(outcomes):
    weights = [1000]
    for total, outcome in zip(accumulate(outcomes), outcomes, strict=True):
        weights.append(reweigh(weights[-1], total, outcome))
    return weights[1:]


def test_the_worked_examples():
    assert weights_after([-1, 1, 1, 1]) == [859, 859, 1000, 1213]
    assert weights_after([1, 1, -1, -1, -1]) == [1165, 1413, 1413, 1413, 1213]


@pytest.mark.parametrize(("outcome", "bound"), [(1, 3000), (-1, 100)])
def test_a_long_run_ends_at_the_bound(outcome, bound):
    assert set(weights_after([outcome] * 2000)[20:]) == {bound}


def test_a_bad_outcome_never_raises_a_weight_and_a_good_one_never_lowers_it():
    for total in SUMS:
        for weight in WEIGHTS:
            assert 100 <= reweigh(weight, total, -1) <= weight <= reweigh(weight, total, 1) <= 3000


def test_no_result_is_near_enough_to_a_tie_for_another_libm_to_round_it_differently():
    # A libm that is off by 100 units in the last place moves a result by less than 1e-10.
    margin, half = Decimal("1e-8"), Decimal("0.5")
    for total in [*SUMS, -1000, 1000]:
        growth = Decimal(2 * total).exp()
        factor = ((growth - 1) / (growth + 1) / 5).exp()
        for weight in WEIGHTS:
            exact = weight * factor
            assert abs(exact % 1 - half) > margin, (weight, total)
            assert reweigh(weight, total, 1 if total > 0 else -1) == min(
                max(round(exact), 100), 3000
            )
