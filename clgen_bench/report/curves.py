"""Figures that set all rows of a table side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from clgen_bench.report.canvas import Canvas, Picture
from clgen_bench.report.comparison import Comparison, Entry
from clgen_bench.report.estimates import Estimate
from clgen_bench.report.run import Run, Trial
from clgen_bench.report.style import COLUMN
from clgen_bench.store.rows import Row, task_fids

Styles = dict[str, dict[str, Any]]
Curves = dict[int, tuple[list[float], list[float]]]
"""For each task: the experiences done, and the mean value then."""

_MOST_TASKS = 10


def curve_figures(comparison: Comparison, styles: Styles) -> Iterator[Picture]:
    entries, seen = comparison.entries, list(accumulate(comparison.conditions.sizes))
    styles = {entry.label: styles[entry.label] for entry in entries}
    accuracy = {
        entry.label: _mean_curves(entry.runs, _accuracy_rows) for entry in entries if entry.runs[0].rows["accuracy"]
    }
    caption = "Accuracy on each task (all classes up to that experience) through training."
    if accuracy:
        yield _stacked(accuracy, styles, seen, "accuracy (%)", markers=False).picture("accuracy", caption)
    for variant in comparison.fid_definitions:
        name, drawing = f"FID[{comparison.fid_name(variant)}]", [each for each in entries if variant in each.with_fid]
        fids = {entry.label: _mean_curves(entry.with_fid[variant], _fid_rows(variant)) for entry in drawing}
        caption = f"{name} of each task at the end of each experience; lower is better."
        yield _stacked(fids, styles, seen, name, markers=True).picture(f"fid-{variant}", caption)
    if accuracy:
        yield _against_classes(accuracy, styles, seen)
    if costed := [entry for entry in entries if entry.values("ta_acc") and entry.values("state_bytes")]:
        yield _against_cost(costed, {entry.label: styles[entry.label] for entry in costed})
    if names := list(dict.fromkeys(row.variant or "" for run in comparison.runs for row in run.rows["logged"])):
        yield _training(entries, names, styles)


def _training(entries: list[Entry], names: list[str], styles: Styles) -> Picture:
    logging = [entry for entry in entries if any(run.rows["logged"] for run in entry.runs)]
    legend = {entry.label: styles[entry.label] for entry in logging}
    canvas = Canvas(COLUMN, len(names), 1, 0.62, (0.46, 0.2, 0.08, 0.15), legend, foot=0.15)
    for axes, name in zip(canvas.axes, names, strict=True):
        for entry in logging:
            curves = _mean_curves(entry.runs, lambda run: [row for row in run.rows["logged"] if row.variant == name])  # noqa: B023
            for curve in curves.values():
                axes.plot(*curve, **styles[entry.label], markevery=[-1])
        axes.set_title(name, loc="left", y=1, pad=3)
    canvas.axes[-1].set_xlabel("experiences trained")
    return canvas.picture("training", "The losses and other values that each strategy logged.")


def _accuracy_rows(run: Run) -> list[Row]:
    return run.rows["accuracy"]


def _fid_rows(variant: str) -> Callable[[Run], list[Row]]:
    return lambda run: task_fids(row for row in run.rows["fid"] if row.variant == variant)


def _mean_curves(runs: Iterable[Run], rows_of: Callable[[Run], list[Row]]) -> Curves:
    """Runs can differ in their steps, so a measurement is placed by its number within its experience."""
    values: dict[int, dict[float, dict[Trial, float]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        parts = defaultdict(list)
        for row in rows_of(run):
            parts[row.task or 0, row.experience].append(row.value)
        for (task, experience), part in parts.items():
            for number, value in enumerate(part, 1):
                values[task][experience - 1 + number / len(part)][run.trial] = value
    return {
        task: (sorted(at), [each.mean for x in sorted(at) if (each := Estimate.of(at[x]))])
        for task, at in values.items()
    }


def _stacked(curves: dict[str, Curves], styles: Styles, seen: list[int], quantity: str, markers: bool) -> Canvas:
    tasks = sorted(set(np.linspace(1, len(seen), min(len(seen), _MOST_TASKS)).round().astype(int).tolist()))
    legend = {label: styles[label] for label in curves}
    canvas = Canvas(COLUMN, len(tasks), 1, 0.62, (0.46, 0.03, 0.08, 0.15), legend, foot=0.32)
    for axes, task in zip(canvas.axes, tasks, strict=True):
        for label, curve in curves.items():
            ends = [index for index, x in enumerate(curve[task][0]) if markers or x % 1 == 0]
            axes.plot(*curve[task], **styles[label], markevery=ends, clip_on=False)
        axes.text(0, 1.05, f"task {task}: {seen[task - 1]} classes", transform=axes.transAxes)
        axes.set(xlim=(0, len(seen)), xticks=[0, *tasks])
        axes.tick_params(labelbottom=task == tasks[-1])
        axes.yaxis.set_major_locator(MaxNLocator(3))
    canvas.axes[len(tasks) // 2].set_ylabel(quantity)
    canvas.axes[-1].set_xlabel("experiences trained")
    return canvas


def _against_classes(accuracy: dict[str, Curves], styles: Styles, seen: list[int]) -> Picture:
    canvas = Canvas(COLUMN, 1, 1, 1.8, (0.46, 0.36, 0.08, 0.08), styles)
    (axes,) = canvas.axes
    for label, curves in accuracy.items():
        axes.plot(seen, [ys[xs.index(task)] for task, (xs, ys) in sorted(curves.items())], **styles[label])
    axes.set(xlabel="classes seen", ylabel="accuracy (%)", xticks=seen[:: -(-len(seen) // _MOST_TASKS)])
    return canvas.picture("classes-seen", "Accuracy on all classes seen, at the end of each experience.")


def _against_cost(entries: list[Entry], styles: Styles) -> Picture:
    points: Styles = {label: style | {"linestyle": "", "markersize": 4} for label, style in styles.items()}
    canvas = Canvas(COLUMN, 2, 1, 1.3, (0.46, 0.36, 0.08, 0.08), points)
    costs = (("train_seconds", 1, "training time (s)"), ("state_bytes", 2**20, "memory (MiB)"))
    for axes, (score, unit, title) in zip(canvas.axes, costs, strict=True):
        for entry in entries:
            cost, accuracy = entry.estimate(score), entry.estimate("ta_acc")
            if cost and accuracy:
                axes.errorbar(cost.mean / unit, accuracy.mean, accuracy.margin, elinewidth=0.6, **points[entry.label])
        axes.set(xlabel=title, ylabel="TA-ACC (%)")
        low, high = axes.dataLim.intervalx
        if low > 0 and high / low > 10:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_locator(NullLocator())
    return canvas.picture("cost", "Accuracy against training time and against memory, with 95% intervals.")
