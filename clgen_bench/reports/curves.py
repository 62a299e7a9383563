"""Figures that set the rows of a table side by side."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from statistics import fmean

import numpy as np
from matplotlib.ticker import MaxNLocator

from clgen_bench.reports.canvas import Canvas, Picture
from clgen_bench.reports.columns import Column
from clgen_bench.reports.comparison import Entry, grouped
from clgen_bench.reports.lines import Curve, Points, draw_curves, fit_vertically, log_scale_if_wide
from clgen_bench.reports.run import Run
from clgen_bench.reports.style import COLUMN, PAGE, Style, Styles
from clgen_bench.reports.view import View
from clgen_bench.store.rows import Row, task_fids

Curves = dict[Entry, Curve]

_MOST_TASKS = 10
_ACCURACY = "accuracy (%)"
_MARGINS = (0.6, 0.36, 0.08, 0.16)
_BANDS = " Bands are 95% intervals, as in the table."


def curve_figures(view: View, styles: Styles) -> Iterator[Picture]:
    seen = list(accumulate(view.comparison.conditions.sizes))
    if final := _curves(view, None, lambda run: _at_own_ends(run, seen)):
        caption = "Accuracy on each task (all classes up to that experience) through training."
        canvas = _by_task(view, None, lambda run: run.rows["accuracy"], styles, _ACCURACY)
        yield canvas.picture("accuracy", caption + _BANDS)
        caption = "Accuracy on all classes seen, at the end of each experience."
        yield _against_classes(view, final, styles, seen, _ACCURACY).picture("classes-seen", caption + _BANDS)
    for variant in dict.fromkeys(variant for entry in view.drawn for variant in entry.with_fid):
        name = f"FID[{view.comparison.fid_name(variant)}]"
        caption = f"{name} of each task at the end of each experience; lower is better."
        canvas = _by_task(view, variant, partial(_task_fids, variant), styles, name)
        yield canvas.picture(f"fid-{variant}", caption + _BANDS)
    for column in view.columns:
        if column.curve and (curves := _curves(view, column.variant, partial(_means_at_ends, column, seen))):
            name = "-".join(filter(None, (column.curve, column.variant_of_rows)))
            caption = f"{column.title} at the end of each experience."
            yield _against_classes(view, curves, styles, seen, column.title).picture(name, caption + _BANDS)
    yield from _against_cost(view, styles)
    yield from _training(view, styles)


def _curves(view: View, variant: str | None, points_of: Callable[[Run], Points]) -> Curves:
    runs = {entry: entry.with_fid.get(variant, []) if variant else entry.runs for entry in view.drawn}
    return {entry: curve for entry in view.drawn if (curve := Curve.of(runs[entry], points_of))}


def _task_fids(variant: str, run: Run) -> list[Row]:
    return task_fids(row for row in run.rows["fid"] if row.variant == variant)


def _in_time(run: Run, rows: Iterable[Row]) -> Points:
    return ((run.progress[row.experience, row.iteration], row.value) for row in rows)


def _at_own_ends(run: Run, seen: list[int]) -> Points:
    return {seen[row.experience - 1]: row.value for row in run.rows["accuracy"] if row.task == row.experience}.items()


def _means_at_ends(column: Column, seen: list[int], run: Run) -> Points:
    rows = (row for row in run.rows[column.curve or ""] if row.variant == column.variant_of_rows)
    by_experience = grouped(rows, lambda row: row.experience)
    return ((seen[number - 1], fmean(row.value for row in own) / column.unit) for number, own in by_experience.items())


def _ceiling(quantity: str) -> float:
    """An interval can reach past 100%, but the axis should not."""
    return 100 if quantity.endswith("(%)") else math.inf


def _legend(view: View, panels: Iterable[Curves], styles: Styles) -> dict[str, Style]:
    drawn = {entry for curves in panels for entry in curves}
    copiers = {entry for entry in drawn if any(caution.never_bold for caution in view.cautions[entry])}
    return {entry.title + " (copies)" * (entry in copiers): style for entry, style in styles.items() if entry in drawn}


def _panels(
    view: View, variant: str | None, rows_of: Callable[[Run], list[Row]], panel_of: Callable[[Row], str | None]
) -> dict[str, Curves]:
    """Curves through training, by the title of their panel. A row without a title is not drawn."""
    panels: dict[str, Curves] = defaultdict(dict)
    for entry in view.drawn:
        runs = entry.with_fid.get(variant, []) if variant else entry.runs
        rows = {run.trial: grouped(rows_of(run), panel_of) for run in runs}
        for title in filter(None, dict.fromkeys(title for own in rows.values() for title in own)):
            if curve := Curve.of(runs, lambda run: _in_time(run, rows[run.trial].get(title, []))):  # noqa: B023
                panels[title][entry] = curve
    return panels


def _by_task(
    view: View, variant: str | None, rows_of: Callable[[Run], list[Row]], styles: Styles, quantity: str
) -> Canvas:
    seen = list(accumulate(view.comparison.conditions.sizes))
    tasks = sorted(set(np.linspace(1, len(seen), min(len(seen), _MOST_TASKS)).round().astype(int).tolist()))
    titles = {task: f"task {task}: {seen[task - 1]} classes" for task in tasks}
    panels = _panels(view, variant, rows_of, lambda row: titles.get(row.task))
    canvas = Canvas(
        COLUMN, len(tasks), 1, 0.62, (0.5, 0.03, 0.08, 0.15), _legend(view, panels.values(), styles), foot=0.32
    )
    for axes, task in zip(canvas.axes, tasks, strict=True):
        draw_curves(axes, panels[titles[task]], styles, _ceiling(quantity))
        axes.text(0, 1.05, titles[task], transform=axes.transAxes)
        axes.set(xticks=[0, *tasks] if len(tasks) == len(seen) else tasks, xlim=(0, 1.015 * len(seen)))
        axes.tick_params(labelbottom=task == tasks[-1])
        axes.yaxis.set_major_locator(MaxNLocator(3))
    canvas.axes[len(tasks) // 2].set_ylabel(quantity)
    canvas.axes[-1].set_xlabel("experiences trained")
    return canvas


def _against_classes(view: View, curves: Curves, styles: Styles, seen: list[int], quantity: str) -> Canvas:
    canvas = Canvas(COLUMN, 1, 1, 1.8, _MARGINS, _legend(view, [curves], styles))
    draw_curves(canvas.axes[0], curves, styles, _ceiling(quantity))
    canvas.axes[0].set(xlabel="classes seen", ylabel=quantity, xticks=seen[:: -math.ceil(len(seen) / _MOST_TASKS)])
    return canvas


def _against_cost(view: View, styles: Styles) -> Iterator[Picture]:
    costs = [column for column in view.columns if column.cost]
    scores = [column for column in view.columns if not column.cost and not column.of_row]
    if not scores:
        return
    panels = {cost: points for cost in costs if (points := _cost_points(view, cost, scores[0]))}
    if not panels:
        return
    dots: Styles = {entry: style | {"linestyle": "", "markersize": 4} for entry, style in styles.items()}
    canvas = Canvas(COLUMN, len(panels), 1, 1.3, _MARGINS, _legend(view, panels.values(), dots))
    for axes, (cost, points) in zip(canvas.axes, panels.items(), strict=True):
        for entry, point in points.items():
            axes.errorbar(*point, elinewidth=0.6, **dots[entry])
        fit_vertically(axes, points)
        log_scale_if_wide(axes)
        unfair = cost.timed and len(view.comparison.machines) > 1
        axes.set(xlabel=cost.title + ", on unlike machines" * unfair, ylabel=scores[0].title)
    yield canvas.picture("cost", f"{scores[0].title} against cost, with 95% intervals.")


def _cost_points(view: View, cost: Column, score: Column) -> Curves:
    spent = {entry: each.mean / cost.unit for entry in view.drawn if (each := entry.estimate(cost.key))}
    points = {entry: Curve.through({x: entry.estimate(score.key)}, score.unit) for entry, x in spent.items()}
    return {entry: point for entry, point in points.items() if point}


def _training(view: View, styles: Styles) -> Iterator[Picture]:
    if panels := _panels(view, None, lambda run: run.rows["logged"], lambda row: row.variant):
        width, columns = (COLUMN, 1) if len(panels) < 4 else (PAGE, 3)
        canvas = Canvas(width, len(panels), columns, 0.9, _MARGINS, _legend(view, panels.values(), styles))
        for axes, (name, curves) in zip(canvas.axes, panels.items(), strict=True):
            draw_curves(axes, curves, styles)
            axes.text(0, 1.04, name, transform=axes.transAxes)
            axes.set(xlabel="experiences trained", xlim=(0, 1.015 * len(view.comparison.conditions.sizes)))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        yield canvas.picture("training", "The losses and other values that each strategy logged." + _BANDS)
