"""A comparison with the rows and columns that a layout chooses, under the names that it gives them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from clgen_bench.errors import UserError, unknown
from clgen_bench.files import safe_name
from clgen_bench.reports.cautions import Caution, cautions_for
from clgen_bench.reports.columns import Column, columns_of
from clgen_bench.reports.comparison import Comparison, Entry, grouped
from clgen_bench.reports.estimates import Estimate, corrected_p_values
from clgen_bench.reports.layout import Layout

_REFERENCE_CURVES = 3


@dataclass(eq=False)
class View:
    comparison: Comparison
    """It has only the chosen rows."""
    baseline: Entry | None
    layout: Layout
    name: str
    """Its own among the report's tables, for files and labels."""
    description: str

    @property
    def entries(self) -> list[Entry]:
        return self.comparison.entries

    @cached_property
    def columns(self) -> list[Column]:
        available = columns_of(self.comparison)
        if not self.layout.columns:
            return [column for column in available if column.shown != "on request"]
        chosen: dict[str, Column] = {}
        for name, new in self.layout.columns.items():
            matching = [column for column in available if name in _names_of(column, self.comparison)]
            for column in matching:
                # One new name for several FID definitions must still tell them apart.
                definition = column.title[column.title.rindex("[") :] if len(matching) > 1 else ""
                chosen.setdefault(column.key, column._replace(title=new + definition) if new else column)
        return list(chosen.values())

    @property
    def paper_columns(self) -> list[Column]:
        return [column for column in self.columns if self.layout.columns or column.shown == "always"]

    @cached_property
    def cautions(self) -> dict[Entry, list[Caution]]:
        return {entry: cautions_for(entry, self.comparison) for entry in self.entries}

    @cached_property
    def drawn(self) -> list[Entry]:
        """The rows in figures. All the reference's would bury a user's own, so only its best are, unless chosen."""
        reference = [entry for entry in self.entries if entry.reference and not entry.bound]
        generative = [entry for entry in reference if entry.with_fid]
        best = {*reference[:_REFERENCE_CURVES], *generative[:_REFERENCE_CURVES], self.baseline}
        return [entry for entry in self.entries if self.layout.rows or entry in best or entry not in reference]

    @property
    def names(self) -> Iterator[str]:
        """All the users' text that figures can show."""
        yield from (column.title for column in self.columns)
        for entry in self.entries:
            yield from (entry.title, entry.label, *entry.runs[0].order)
            yield from {row.variant or "" for run in entry.runs for row in run.rows["logged"]}

    def differences(self, column: Column) -> dict[Entry, tuple[Estimate, float | None]]:
        """Each row less the baseline, with its p-value corrected for the number of methods, as bold type's are."""
        if not (baseline := self.baseline):
            return {}
        found = {entry: entry.difference(baseline, column.key) for entry in self.entries if entry is not baseline}
        p_values: dict[Entry, float] = {}
        if not (column.timed and len(self.comparison.machines) > 1):
            for family in grouped(found, lambda entry: bool(entry.bound)).values():
                p_values |= corrected_p_values({entry: found[entry] for entry in family})
        return {entry: (difference, p_values.get(entry)) for entry, difference in found.items() if difference}


def views_of(comparisons: list[Comparison], layout: Layout) -> list[View]:
    """A table that has none of the chosen rows is dropped."""
    entries = [entry for comparison in comparisons for entry in comparison.entries]
    row_names = [name for entry in entries for name in (entry.label, entry.strategy)]
    _require("row", layout.rows or [], row_names)
    baseline = {new: name for name, new in (layout.rows or {}).items() if new}.get(layout.baseline or "")
    baseline = baseline or layout.baseline
    _require("baseline", [baseline] if baseline else [], row_names)

    benchmarks = Counter(safe_name(each.conditions.benchmark) for each in comparisons)
    captions = Counter((each.conditions.benchmark, each.description) for each in comparisons)
    views = []
    for comparison in comparisons:
        conditions, description = comparison.conditions, comparison.description
        name = safe_name(conditions.benchmark)
        if benchmarks[name] > 1:
            name += f"-{hashlib.sha256(repr(conditions).encode()).hexdigest()[:6]}"
        if captions[conditions.benchmark, description] > 1:
            description += f"; data {conditions.data[:8]}"
        compared_with = comparison.find(baseline) if baseline else None
        if rows := _choose_rows(comparison.entries, layout):
            views.append(View(replace(comparison, entries=rows), compared_with, layout, name, description))

    if baseline and not any(view.baseline and set(view.entries) - {view.baseline} for view in views):
        raise UserError(
            f"no other row is in a table with the baseline {baseline!r}, so nothing can be compared with it"
        )
    available = [(column, view.comparison) for view in views for column in columns_of(view.comparison)]
    for name in layout.columns or []:
        if not any(name in _names_of(*each) for each in available):
            raise unknown("column", name, dict.fromkeys(column.score for column, _ in available))
    for view in views:
        _require_distinct("rows", [entry.title for entry in view.entries])
        _require_distinct("columns", [column.title for column in view.columns])
    return views


def _choose_rows(entries: list[Entry], layout: Layout) -> list[Entry]:
    """A name is a row's, or else a strategy's and stands for all its rows."""
    if not layout.rows:
        return entries
    chosen: list[Entry] = []
    for name, new in layout.rows.items():
        exact = [entry for entry in entries if entry.label == name]
        named = exact or [entry for entry in entries if entry.strategy == name]
        for entry in named:
            if entry not in chosen:
                chosen.append(entry)
                settings = entry.label.removeprefix(name) if len(named) > 1 else ""
                entry.new_name = new + settings if new else None
    return chosen


def _names_of(column: Column, comparison: Comparison) -> set[str]:
    by_extractor = f"{column.score}[{comparison.fid_name(column.variant)}]" if column.variant else column.score
    return {column.score, column.key, column.title, by_extractor}


def _require(kind: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, dict.fromkeys(known))


def _require_distinct(kind: str, titles: list[str]) -> None:
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise UserError(f"two {kind} would both be called {repeated[0]!r}; give each a name of its own with --{kind}")
