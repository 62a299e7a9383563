"""A comparison laid out as cells and notes, once for every format."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, product
from string import ascii_lowercase
from typing import NamedTuple

from clgen_bench.report.cautions import cautions_for, span
from clgen_bench.report.comparison import Comparison, Entry
from clgen_bench.report.estimates import Estimate, by_order


class Column(NamedTuple):
    score: str
    title: str
    higher_is_better: bool
    unit: float = 1
    digits: int = 2
    baseline: Entry | None = None
    """If set, the column holds the paired difference from that row."""

    def estimate(self, entry: Entry) -> Estimate | None:
        if self.baseline is None:
            return entry.estimate(self.score)
        return None if entry is self.baseline else entry.difference(self.baseline, self.score)


class Cell(NamedTuple):
    text: str
    best: bool = False
    marks: str = ""


@dataclass
class Table:
    title: str
    caption: str
    header: list[str]
    sections: list[list[list[Cell]]]
    """The methods' rows, then the bounds'."""
    notes: list[tuple[str, str]]
    """(mark, text); a note on the whole table has no mark."""


def columns_of(comparison: Comparison, baseline: Entry | None) -> list[Column]:
    ta_acc = Column("ta_acc", "TA-ACC", True)
    fids = [
        Column(f"ta_fid[{variant}]", f"TA-FID[{comparison.fid_name(variant)}]", False)
        for variant in comparison.fid_definitions
    ]
    paired = [column._replace(title=f"{column.title} diff.", baseline=baseline) for column in (ta_acc, *fids)]
    return [
        ta_acc,
        Column("avg_acc", "Avg. acc.", True),
        Column("final_acc", "Final acc.", True),
        Column("forgetting", "Forgetting", False),
        *fids,
        Column("state_bytes", "Memory (MiB)", False, unit=2**20),
        Column("train_seconds", "Training (s)", False, digits=0),
        Column("ms_per_step", "Step (ms)", False, digits=1),
        *(column for column in paired if baseline and baseline.values(column.score)),
    ]


def lay_out(comparison: Comparison, baseline: Entry | None) -> Table:
    columns = columns_of(comparison, baseline)
    methods = [entry for entry in comparison.entries if not entry.bound]
    best = {column.title: _best(column, methods) for column in columns}
    letters = ("".join(word) for length in count(1) for word in product(ascii_lowercase, repeat=length))
    marks: dict[str, str] = {}

    def row(entry: Entry) -> list[Cell]:
        cautions = [caution.text for caution in cautions_for(entry, comparison)]
        marks.update({text: next(letters) for text in cautions if text not in marks})
        label = f"{entry.label} ({entry.bound} bound)" if entry.bound else entry.label
        scores = [_cell(column, entry, comparison, None if entry.bound else best[column.title]) for column in columns]
        if comparison.has_published:
            scores.append(Cell(f"{entry.published:.2f}" if entry.published else ""))
        return [Cell(label, marks=",".join(marks[text] for text in cautions)), Cell(str(len(entry.runs))), *scores]

    sections = [
        list(map(row, part)) for part in (methods, [entry for entry in comparison.entries if entry.bound]) if part
    ]
    notes = [(mark, text) for text, mark in marks.items()] + [
        ("", text) for text in _general_notes(comparison, baseline)
    ]
    header = ["Strategy", "Runs", *(column.title for column in columns)]
    header += ["Published TA-ACC"] if comparison.has_published else []
    return Table(
        comparison.conditions.benchmark,
        f"{comparison.description}; data {comparison.conditions.data[:8]}",
        header,
        sections,
        notes,
    )


def _general_notes(comparison: Comparison, baseline: Entry | None) -> Iterator[str]:
    over = "orders, with the seeds of each averaged first" if _several_orders(comparison) else "the seeds of one order"
    yield f"Mean ± 95% interval over {over}; the best method in bold."
    if copies := comparison.test_set.copies:
        yield f"{copies} of the {comparison.test_set.images} scored images are copies of training images."
    if baseline:
        yield f"Diff.: less {baseline.label}, paired on the orders and seeds that both have."
    if any(run.reference for run in comparison.runs):
        yield "[ref.]: measured by the clgen-bench project under the same conditions, and installed with it."
    if comparison.has_published:
        yield "Published: not measured, but from the supplement of He et al. (2024), at that paper's own budget."
    for variant, definition in comparison.fid_definitions.items():
        real = {int(row.value) for run in comparison.runs for row in run.rows["real"] if row.variant == variant}
        yield (
            f"FID[{comparison.fid_name(variant)}]: {definition['samples']} samples a class against "
            f"{definition['real']}{f' ({span(real)} a class)' if real else ''}, "
            f"{definition['input_size']} px, {definition['precision']}, "
            f"weights {definition['weights'][:8]}."
        )
    records = [run.record for run in comparison.runs if not run.record["imported"]]
    machines = sorted({f"{each['hardware']} ({each['threads']} threads, {each['precision']})" for each in records})
    if machines:
        yield f"Timed on {machines[0]}." if len(machines) == 1 else f"Times are not comparable: {'; '.join(machines)}."
    if len(versions := sorted({record["code_version"] for record in records})) > 1:
        yield f"The runs come from {len(versions)} versions of clgen-bench's code."


def _several_orders(comparison: Comparison) -> bool:
    return any(len(entry.orders) > 1 for entry in comparison.entries)


def _floor(column: Column, entry: Entry, comparison: Comparison) -> float | None:
    """It depends on the data and the order, so a run that lacks it takes another row's."""
    score = column.score.replace("_fid[", "_floor[")
    floors: dict[tuple[str, ...], float] = {}
    for other in (*comparison.entries, entry):
        floors |= by_order(other.values(score))
    orders = by_order(entry.values(column.score)).keys()
    return (
        sum(floors[order] for order in orders) / len(orders)
        if score != column.score and orders <= floors.keys()
        else None
    )


def _rounded(column: Column, value: float) -> float:
    return round(value / column.unit, column.digits)


def _best(column: Column, methods: list[Entry]) -> float | None:
    means = [_rounded(column, estimate.mean) for estimate in map(column.estimate, methods) if estimate]
    return None if column.baseline or len(means) < 2 else max(means) if column.higher_is_better else min(means)


def _cell(column: Column, entry: Entry, comparison: Comparison, best: float | None) -> Cell:
    if not (estimate := column.estimate(entry)):
        return Cell("")
    text = f"{_rounded(column, estimate.mean):{'+' if column.baseline else ''}.{column.digits}f}"
    if estimate.margin is not None and (estimate.margin or column.score != "state_bytes"):
        text += f" ± {_rounded(column, estimate.margin):.{column.digits}f}"
    if estimate.margin is not None and estimate.over == "seeds" and _several_orders(comparison):
        text += " (over seeds)"
    if not column.baseline and (floor := _floor(column, entry, comparison)) and floor >= estimate.mean / 4:
        text += f" (floor {floor:.{column.digits}f})"
    if estimate.runs != len(entry.runs):
        text += f" (n={estimate.runs})"
    return Cell(text, _rounded(column, estimate.mean) == best)
