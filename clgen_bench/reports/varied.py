"""Each score against a setting that a sweep has varied. A varied budget spans several tables."""

import json
from collections.abc import Iterator
from typing import Any

from clgen_bench.reports.canvas import Canvas, Picture
from clgen_bench.reports.columns import Column
from clgen_bench.reports.comparison import REFERENCE_TAG, Entry, as_typed, grouped, own_settings
from clgen_bench.reports.lines import Curve, log_scale_if_wide
from clgen_bench.reports.style import COLUMN, PAGE, line_styles
from clgen_bench.reports.view import View

Series = list[Entry]
"""Rows that differ in one setting alone."""


def comparable_views(views: list[View]) -> list[list[View]]:
    """Those that differ at most in settings."""

    def data(view: View) -> tuple[object, ...]:
        conditions = view.comparison.conditions
        return conditions.benchmark, conditions.data, conditions.sizes, conditions.split

    return list(grouped(views, data).values())


def setting_figures(views: list[View]) -> Iterator[Picture]:
    entries = [entry for view in views for entry in view.entries]
    columns = list({column.key: column for view in views for column in view.columns if not column.of_row}.values())
    for setting in dict.fromkeys(key for entry in entries for key in entry.runs[0].record["changed"]):
        if series := series_along(setting, entries, views[0].layout.rows or {}):
            varied = [entry for each in series.values() for entry in each]
            if scored := [column for column in columns if any(map(column.has, varied))]:
                caption = f"Each score against {setting}, with 95% intervals. The tables' notes apply."
                yield _draw(setting, series, scored).picture(f"vary-{setting}", caption)


def series_along(setting: str, entries: list[Entry], new_names: dict[str, str | None]) -> dict[str, Series]:
    """By a label that names what else differs among a strategy's series."""

    def others(entry: Entry) -> dict[str, Any]:
        values = {key: value for key, value in _settings(entry).items() if key != setting}
        return values | {
            "code": entry.runs[0].code.removeprefix("unknown-")[:6],
            "profile": entry.runs[0].config["profile"],
        }

    labelled = {}
    having = (entry for entry in entries if setting in _settings(entry))
    for (strategy, reference), own in grouped(having, lambda entry: (entry.strategy, entry.reference)).items():
        groups = grouped(own, lambda entry: json.dumps(others(entry), sort_keys=True)).values()
        series = [
            group for group in groups if len(group) > 1 and len({_value(each, setting) for each in group}) == len(group)
        ]
        rest = [others(group[0]) for group in series]
        for group, values in zip(series, rest, strict=True):
            differing = [key for key, value in values.items() if any(each.get(key) != value for each in rest)]
            parts = ", ".join(f"{key}={as_typed(values[key])}" for key in differing)
            name = new_names.get(strategy) or strategy
            labelled[name + (parts and f" ({parts})") + REFERENCE_TAG * reference] = group
    return labelled


def _settings(entry: Entry) -> dict[str, Any]:
    run = entry.runs[0]
    return own_settings(run) | {key: run.config[key] for key in ("images_per_class", "evaluations")}


def _value(entry: Entry, setting: str) -> str:
    return as_typed(_settings(entry)[setting])


def _places(setting: str, entries: list[Entry]) -> tuple[dict[Entry, float], list[str]]:
    """Where each row lies on the axis; and if the values are not all numbers, the names of the places."""
    values = {entry: _settings(entry)[setting] for entry in entries}
    numbers = {entry: value for entry, value in values.items() if type(value) in (int, float)}
    if len(numbers) == len(values):
        return numbers, []
    ordered = sorted(entries, key=lambda entry: (entry not in numbers, numbers.get(entry, 0), _value(entry, setting)))
    names = list(dict.fromkeys(_value(entry, setting) for entry in ordered))
    return {entry: names.index(_value(entry, setting)) for entry in entries}, names


def _draw(setting: str, series: dict[str, Series], columns: list[Column]) -> Canvas:
    places, names = _places(setting, [entry for each in series.values() for entry in each])
    styles = dict(zip(series, line_styles([each[0].strategy for each in series.values()]), strict=True))
    if names:  # nothing lies between two such values
        styles = {label: style | {"linestyle": ""} for label, style in styles.items()}
    crowded = sum(map(len, names)) > 24
    across = 2 if len(columns) == 4 else min(len(columns), 3)
    margins = (0.66, 0.62 if crowded else 0.36, 0.1, 0.1)
    canvas = Canvas(COLUMN if across == 1 else PAGE, len(columns), across, 1.1, margins, styles)
    for axes, column in zip(canvas.axes, columns, strict=True):
        for number, (label, entries) in enumerate(series.items()):
            aside = 0.4 * ((number + 0.5) / len(series) - 0.5) if names else 0
            estimates = {places[entry] + aside: entry.estimate(column.key) for entry in entries}
            if curve := Curve.through(estimates, column.unit):
                axes.errorbar(*curve, elinewidth=0.6, **styles[label])
        axes.set(xlabel=setting, ylabel=column.title)
        if names:
            axes.set_xticks(range(len(names)), names, rotation=30 * crowded, ha="right" if crowded else "center")
            axes.set_xlim(-0.5, len(names) - 0.5)
        else:
            log_scale_if_wide(axes)
    return canvas
