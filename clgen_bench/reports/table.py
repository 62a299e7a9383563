"""A view laid out as cells and notes, once for every format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, groupby, product
from statistics import fmean
from string import ascii_lowercase
from typing import NamedTuple

from clgen_bench.reports.columns import Column
from clgen_bench.reports.comparison import Entry
from clgen_bench.reports.estimates import LEVEL, Estimate, by_order, corrected_p_values
from clgen_bench.reports.notes import Note, notes_on_differences, notes_on_scores
from clgen_bench.reports.run import Order
from clgen_bench.reports.view import View

_LARGE_FLOOR = 0.25
"""The share of a score from which its floor is shown."""


class Cell(NamedTuple):
    value: str
    margin: str = ""
    remarks: tuple[str, ...] = ()
    best: bool = False
    marks: str = ""

    @property
    def text(self) -> str:
        remarks = ", ".join(self.remarks)
        return self.value + (self.margin and f" ± {self.margin}") + (remarks and f" ({remarks})")


@dataclass
class Table:
    title: str
    conditions: str
    caption: str | None
    """The user's."""
    label: str
    header: list[str]
    sections: list[list[list[Cell]]]
    """The bounds stand apart from the methods."""
    notes: list[Note]

    @property
    def rows(self) -> list[list[Cell]]:
        return [row for section in self.sections for row in section]

    @property
    def plain_notes(self) -> list[Note]:
        return [note for note in self.notes if not note.technical]


def tables_of(view: View, columns: list[Column]) -> list[Table]:
    """The scores, and with a baseline the differences from it."""
    return [_scores(view, columns), *filter(None, [_differences(view, columns)])]


def column_groups(widths: Sequence[float], room: float) -> list[list[int]]:
    """Column numbers for as many tables as it takes to fit `room`. Each begins with column 0."""
    groups = [[0]]
    for column in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[each] for each in [*groups[-1], column]) > room:
            groups.append([0])
        groups[-1].append(column)
    return groups


def _scores(view: View, columns: list[Column]) -> Table:
    estimates = {column: {entry: entry.estimate(column.key) for entry in view.entries} for column in columns}
    bold = {column: _among_the_best(view, column, estimates[column]) for column in columns}
    sizes = _sizes(estimate for each in estimates.values() for estimate in each.values())

    def cell(column: Column, entry: Entry) -> Cell:
        if column.of_row:
            value = column.of_row(entry)
            return Cell("" if value is None else f"{value:.{column.digits}f}")
        if not (estimate := estimates[column][entry]):
            return Cell("")
        cell = _cell(column, entry, estimate, sizes)
        if (floor := _floor(view, column, entry)) and floor >= _LARGE_FLOOR * estimate.mean:
            cell = cell._replace(remarks=(f"floor {column.rounded(floor):.{column.digits}f}", *cell.remarks))
        if column.ceiling and (ceiling := entry.estimate(column.key_of(column.ceiling))):
            cell = cell._replace(remarks=(f"real {column.rounded(ceiling.mean):.{column.digits}f}", *cell.remarks))
        return cell._replace(best=entry in bold[column])

    sections, cautions = _rows(view, view.entries, columns, cell)
    floors = any(
        remark.startswith("floor") for rows in sections for row in rows for each in row for remark in each.remarks
    )
    notes = notes_on_scores(view, columns, sizes, bold=any(bold.values()), floors=floors)
    header = ["Strategy", *(column.title for column in columns)]
    title, label = view.comparison.conditions.benchmark, view.layout.label or f"tab:{view.name}"
    return Table(title, view.description, view.layout.caption, label, header, sections, [*cautions, *notes])


def _differences(view: View, columns: list[Column]) -> Table | None:
    if not view.baseline:
        return None
    differences = {column: found for column in columns if not column.of_row and (found := view.differences(column))}
    if not differences:
        return None
    sizes = _sizes(estimate for each in differences.values() for estimate, _ in each.values())

    def cell(column: Column, entry: Entry) -> Cell:
        if entry not in differences[column]:
            return Cell("")
        difference, p_value = differences[column][entry]
        significant = p_value is not None and p_value < LEVEL
        return _cell(column, entry, difference, sizes, sign="+")._replace(marks="*" * significant)

    columns, others = list(differences), [entry for entry in view.entries if entry is not view.baseline]
    sections, cautions = _rows(view, others, columns, cell)
    header = ["Strategy", *(f"{column.title} diff." for column in columns)]
    title = f"{view.comparison.conditions.benchmark}, differences from {view.baseline.title}"
    label = f"{view.layout.label or f'tab:{view.name}'}-diff"
    notes = [*cautions, *notes_on_differences(view, view.baseline, columns, sizes)]
    return Table(title, view.description, None, label, header, sections, notes)


def _rows(
    view: View, entries: list[Entry], columns: list[Column], cell: Callable[[Column, Entry], Cell]
) -> tuple[list[list[list[Cell]]], list[Note]]:
    """The sections, and the cautions that their marks point to."""
    letters = ("".join(word) for length in count(1) for word in product(ascii_lowercase, repeat=length))
    shown = {column.score for column in columns}
    cautions = {
        entry: [each.text for each in view.cautions[entry] if not each.only_beside or shown & {*each.only_beside}]
        for entry in entries
    }
    texts = dict.fromkeys(text for own in cautions.values() for text in own)
    marks = dict(zip(texts, letters, strict=False))

    def row(entry: Entry) -> list[Cell]:
        name = Cell(entry.title, marks=",".join(marks[text] for text in cautions[entry]))
        return [name, *(cell(column, entry) for column in columns)]

    sections = [list(map(row, part)) for _, part in groupby(entries, lambda entry: entry.bound is None)]
    return sections, [Note(mark, text) for text, mark in marks.items()]


def _sizes(estimates: Iterable[Estimate | None]) -> dict[str, set[int]]:
    """Over how many orders, and over how many seeds, the intervals are."""
    sizes: dict[str, set[int]] = {}
    for estimate in estimates:
        if estimate and estimate.size > 1:
            sizes.setdefault(estimate.over, set()).add(estimate.size)
    return sizes


def _cell(column: Column, entry: Entry, estimate: Estimate, sizes: dict[str, set[int]], sign: str = "") -> Cell:
    # Memory is mostly the same in every run.
    exact = column.score == "state_bytes" and not column.rounded(estimate.margin or 0)
    margin = "" if estimate.margin is None or exact else f"{column.rounded(estimate.margin):.{column.digits}f}"
    remarks = [f"n={estimate.runs}"] if estimate.runs != len(entry.runs) else []
    if margin and estimate.over == "seeds" and "orders" in sizes:
        remarks.append("over seeds")
    return Cell(f"{column.rounded(estimate.mean):{sign}.{column.digits}f}", margin, tuple(remarks))


def _among_the_best(view: View, column: Column, estimates: dict[Entry, Estimate | None]) -> set[Entry]:
    """The best method, those that look the same, and those that a paired test cannot tell from it."""
    means = {entry: estimate.mean for entry, estimate in estimates.items() if estimate and not entry.bound}
    rivals = [entry for entry in means if not any(column.score in each.never_bold for each in view.cautions[entry])]
    if column.higher_is_better is None or len(means) < 2 or not rivals:
        return set()
    best = (max if column.higher_is_better else min)(rivals, key=means.__getitem__)
    p_values = corrected_p_values({entry: entry.difference(best, column.key) for entry in rivals if entry is not best})
    equal = {entry for entry in rivals if column.rounded(means[entry]) == column.rounded(means[best])}
    return equal | {entry for entry, p_value in p_values.items() if p_value >= LEVEL}


def _floor(view: View, column: Column, entry: Entry) -> float | None:
    """It follows from the data and the order, so a run that did not measure it takes another row's."""
    if not column.floor:
        return None
    floors: dict[Order, float] = {}
    for other in (*view.entries, entry):
        floors |= by_order(other.values(column.key_of(column.floor)))
    orders = by_order(entry.values(column.key)).keys()
    return fmean(floors[order] for order in orders) if orders <= floors.keys() else None
