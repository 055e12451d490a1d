"""The weight rule, over every weight and every sum that it tells apart, in both verifiers."""

from decimal import Decimal
from itertools import accumulate, combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl.ledger.weights import reweigh, reweigh_in_format_1
from memfw_verify.provenance import _move

WEIGHTS = range(100, 3001)
SUMS = [*range(-21, 22), -(10**6), 10**6]
RUNS = st.lists(st.tuples(st.sampled_from([1, -1]), st.integers(1, 40)), min_size=1, max_size=12)


def weights_after(outcomes, rule=reweigh, weight=1000):
    weights = [weight]
    for total, outcome in zip(accumulate(outcomes), outcomes, strict=True):
        weights.append(rule(weights[-1], total, outcome))
    return weights[1:]


def tanh(number):
    growth = Decimal(2 * number).exp()
    return (growth - 1) / (growth + 1)


def test_the_worked_examples():
    assert weights_after([1, 1, -1, -1, -1]) == [1165, 1356, 1165, 1000, 859]
    assert weights_after([1] * 10 + [-1] * 10)[-1] == 1000
    assert weights_after([-1] * 20 + [1] * 20)[-1] == 1000


def test_format_1_keeps_its_rule():
    assert weights_after([-1, 1, 1, 1], reweigh_in_format_1) == [859, 859, 1000, 1213]
    assert weights_after([1, -1] * 8, reweigh_in_format_1)[-1] == 3000


@pytest.mark.parametrize(("outcome", "bound"), [(1, 3000), (-1, 100)])
def test_a_long_run_ends_at_the_bound(outcome, bound):
    assert set(weights_after([outcome] * 2000)[20:]) == {bound}


def test_every_outcome_moves_every_weight_its_way_and_both_verifiers_agree():
    for total in SUMS:
        for weight in WEIGHTS:
            down, up = (reweigh(weight, total, outcome) for outcome in (-1, 1))
            assert 0.81 * weight < down < weight or down == weight == 100
            assert 1.23 * weight > up > weight or up == weight == 3000
            for outcome, ours in ((-1, down), (1, up)):
                assert ours == min(max(round(_move(weight, total, outcome)), 100), 3000)


@given(RUNS)
def test_any_history_moves_with_each_outcome(runs):
    outcomes = [outcome for outcome, length in runs for _ in range(length)]
    weights = weights_after(outcomes)
    for outcome, before, after in zip(outcomes, [1000, *weights], weights, strict=False):
        assert 100 <= after <= 3000
        assert (after - before) * outcome > 0 or after == {1: 3000, -1: 100}[outcome]


@given(st.lists(st.sampled_from([(1, -1), (-1, 1)]), min_size=1, max_size=500))
def test_alternating_outcomes_stay_near_one(pairs):
    weights = weights_after([outcome for pair in pairs for outcome in pair])
    assert 800 <= min(weights) <= max(weights) <= 1250


def test_three_of_three_outranks_eight_of_sixteen_in_any_order():
    orders = ([1 if at in good else -1 for at in range(16)] for good in combinations(range(16), 8))
    assert {weights_after(order)[-1] for order in orders} == {1000}
    assert weights_after([1] * 3)[-1] == 1579


@pytest.mark.parametrize("pair", [[1, -1], [-1, 1]])
def test_a_weight_that_format_1_drove_off_comes_back(pair):
    driven = weights_after(pair * 8, reweigh_in_format_1)[-1]
    assert not 800 <= driven <= 1250
    assert all(800 <= weight <= 1250 for weight in weights_after(pair * 20, weight=driven)[20:])


def test_no_result_is_near_enough_to_a_tie_for_another_libm_to_round_it_differently():
    # A libm that is off by 100 units in the last place moves a result by less than 1e-10.
    valences = [Decimal(j) for j in ("1", "-1", "0.05", "-0.05")] + [*map(tanh, range(-20, 21))]
    steps = [weight * factor for factor in ((j / 5).exp() for j in valences) for weight in WEIGHTS]
    aims = [1000 * (total * tanh(1) / 5).exp() for total in range(-20, 21)]
    assert all(abs(exact % 1 - Decimal("0.5")) > Decimal("1e-8") for exact in steps + aims)
