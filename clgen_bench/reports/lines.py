"""A mean with its interval along some axis, and how several of them are drawn in one panel."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from clgen_bench.reports.comparison import Entry
from clgen_bench.reports.estimates import Estimate
from clgen_bench.reports.run import Run, Trial
from clgen_bench.reports.style import Styles

Points = Iterable[tuple[float, float]]

_MOST_MARKERS = 10


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    margin: np.ndarray
    """Zero for one run."""

    @classmethod
    def through(cls, estimates: Mapping[float, Estimate | None], unit: float = 1) -> "Curve | None":
        points = sorted((x, each.mean / unit, (each.margin or 0) / unit) for x, each in estimates.items() if each)
        return cls(*np.array(points).T) if points else None

    @classmethod
    def of(cls, runs: Iterable[Run], points_of: Callable[[Run], Points]) -> "Curve | None":
        """At the places that all runs with this curve have, since a mean of changing runs would jump."""
        values: dict[float, dict[Trial, float]] = defaultdict(dict)
        for run in runs:
            trial = run.trial
            for x, value in points_of(run):
                if math.isfinite(value):
                    values[x][trial] = value
        trials = len({trial for each in values.values() for trial in each})
        return cls.through({x: Estimate.of(each) for x, each in values.items() if len(each) == trials})


def draw_curves(axes: Axes, curves: Mapping[Entry, Curve], styles: Styles, ceiling: float = math.inf) -> None:
    shade = min(0.18, 0.7 / max(1, len(curves)))  # many bands would add up to mud
    for entry, (x, mean, margin) in curves.items():
        ends = np.flatnonzero(x % 1 == 0).tolist()
        axes.plot(x, mean, **styles[entry], markevery=ends[:: -math.ceil(len(ends) / _MOST_MARKERS) or 1])
        if margin.any() and len(x) > 1:
            axes.fill_between(x, mean - margin, mean + margin, color=styles[entry]["color"], alpha=shade, linewidth=0)
        elif margin.any():
            axes.vlines(x, mean - margin, mean + margin, color=styles[entry]["color"], alpha=0.3, linewidth=2)
    fit_vertically(axes, curves, ceiling)


def fit_vertically(axes: Axes, curves: Mapping[Entry, Curve], ceiling: float = math.inf) -> None:
    """Neither a wide interval nor a far lower bound may squash the means. Such a bound gets a line of text."""
    if not curves:
        return
    shown = [curve for entry, curve in curves.items() if entry.bound != "lower"]
    low, high = _range(shown or list(curves.values()))
    bounds = {entry: curve for entry, curve in curves.items() if entry.bound == "lower"}
    near = low - max(high - low, 0.1 * abs(high))
    far = [entry for entry, curve in bounds.items() if len(shown) > 1 and curve.mean.min() < near]
    shown += [curve for entry, curve in bounds.items() if entry not in far]
    low, high = _range(shown)
    reach = (high - low) / 2 or abs(high) / 10 or 1
    bottom = max(low - reach, min((curve.mean - curve.margin).min() for curve in shown))
    top = min(ceiling, high + reach, max((curve.mean + curve.margin).max() for curve in shown))
    padding = 0.07 * (top - bottom) or reach
    axes.set_ylim(bottom - padding, top + padding)
    if far:
        text = "; ".join(f"↓ {entry.new_name or entry.label} ends at {curves[entry].mean[-1]:#.3g}" for entry in far)
        axes.text(1, 1.04, text, transform=axes.transAxes, ha="right", fontsize=6, color="#555555")


def log_scale_if_wide(axes: Axes) -> None:
    low, high = axes.dataLim.intervalx
    if low > 0 and high / low > 10:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 50 else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_locator(NullLocator())


def _range(curves: list[Curve]) -> tuple[float, float]:
    return min(curve.mean.min() for curve in curves), max(curve.mean.max() for curve in curves)
