import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench.reports.estimates import Estimate, corrected_p_values

samples = st.lists(st.integers(0, 100), min_size=2, max_size=9, unique=True)


def over_orders(values, seeds=1):
    return {((str(order),), seed): value for order, value in enumerate(values) for seed in range(seeds)}


def over_seeds(values):
    return {(("a",), seed): value for seed, value in enumerate(values)}


@given(samples, st.sampled_from([over_orders, over_seeds]))
def test_the_interval_and_the_test_are_students(values, trials):
    estimate, expected = Estimate.of(trials(values)), scipy.stats.ttest_1samp(values, 0)
    interval = (estimate.mean - estimate.margin, estimate.mean + estimate.margin)
    assert interval == pytest.approx(expected.confidence_interval())
    assert estimate.p_value == pytest.approx(expected.pvalue)
    assert f"over_{estimate.over}" == trials.__name__


@given(samples, st.integers(2, 4))
def test_copies_of_runs_change_no_interval_and_no_difference(values, seeds):
    once, copied = over_orders(values), over_orders(values, seeds)
    uneven = once | {(("0",), 9): values[0]}
    for more in (copied, uneven):
        assert Estimate.of(more)[:4] == Estimate.of(once)[:4]
    other = np.square(values).tolist()
    difference = Estimate.of_difference(copied, over_orders(other, seeds))
    assert difference[:4] == Estimate.of_difference(once, over_orders(other))[:4]


def test_a_difference_is_paired_on_the_orders_that_both_have():
    ours = over_orders([80, 71, 65, 99]) | {(("0",), 1): 84}
    difference = Estimate.of_difference(ours, over_orders([79, 70, 60]))
    assert (difference.mean, difference.size, difference.runs) == (3, 3, 4)
    assert difference.p_value == pytest.approx(scipy.stats.ttest_rel([82, 71, 65], [79, 70, 60]).pvalue)


def test_holms_correction():
    class Tested:
        def __init__(self, p_value):
            self.p_value = p_value

    raw = {"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.005, "one run": None}
    corrected = corrected_p_values({name: Tested(p) for name, p in raw.items()} | {"no pair": None})
    assert corrected == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06, "d": 0.02})
