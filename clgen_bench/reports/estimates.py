"""Means, intervals and paired tests. The class order decides most of a score's spread, so the order is the unit."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple, TypeVar

from scipy.special import stdtr, stdtrit  # Student's t; scipy.stats is slow to import

from clgen_bench.reports.run import Order, Trial

K = TypeVar("K")
Values = Mapping[Trial, float]

LEVEL = 0.05
"""Of the tests."""


class Estimate(NamedTuple):
    mean: float
    error: float | None
    """The standard error. One run has none."""
    size: int
    over: Literal["orders", "seeds"]
    """What `size` counts."""
    runs: int

    @classmethod
    def of(cls, values: Values) -> "Estimate | None":
        """Over the orders, with the seeds of each averaged first; with one order, over its seeds."""
        if len(orders := by_order(values)) > 1:
            return cls._of_sample(list(orders.values()), "orders", len(values))
        return cls._of_sample(list(values.values()), "seeds", len(values)) if values else None

    @classmethod
    def of_difference(cls, ours: Values, theirs: Values) -> "Estimate | None":
        """Paired on the orders that both have; if that is one order, on the seeds that both have."""
        our_orders, their_orders = by_order(ours), by_order(theirs)
        shared = [order for order in our_orders if order in their_orders]
        if len(shared) > 1:
            differences = [our_orders[order] - their_orders[order] for order in shared]
            return cls._of_sample(differences, "orders", sum(order in their_orders for order, _ in ours))
        return cls.of({trial: value - theirs[trial] for trial, value in ours.items() if trial in theirs})

    @classmethod
    def _of_sample(cls, sample: Sequence[float], over: Literal["orders", "seeds"], runs: int) -> "Estimate":
        mean, size = fmean(sample), len(sample)
        error = math.dist(sample, [mean] * size) / math.sqrt(size * (size - 1)) if size > 1 else None
        return cls(mean, error, size, over, runs)

    @property
    def margin(self) -> float | None:
        """Half the 95% interval of the mean."""
        return None if self.error is None else float(stdtrit(self.size - 1, 0.975)) * self.error

    @property
    def p_value(self) -> float | None:
        """Of the two-sided t-test against a mean of zero."""
        if self.error is None:
            return None
        if math.isclose(self.mean, 0, abs_tol=1e-9):  # equal scores, summed in another order
            return 1.0
        return 2 * float(stdtr(self.size - 1, -abs(self.mean) / self.error)) if self.error else 0.0


def by_order(values: Values) -> dict[Order, float]:
    seeds = defaultdict(list)
    for (order, _), value in values.items():
        seeds[order].append(value)
    return {order: fmean(each) for order, each in seeds.items()}


def corrected_p_values(differences: Mapping[K, Estimate | None]) -> dict[K, float]:
    """By Holm's method, over the differences that can be tested."""
    tested = {key: p for key, each in differences.items() if each and (p := each.p_value) is not None}
    corrected, highest = {}, 0.0
    for rank, key in enumerate(sorted(tested, key=tested.__getitem__)):
        corrected[key] = highest = max(highest, min(1.0, (len(tested) - rank) * tested[key]))
    return corrected
