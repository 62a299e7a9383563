"""What a reader must know before comparing a row with the others."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from clgen_bench.reports.comparison import REFERENCE_TAG, Comparison, Entry, grouped
from clgen_bench.reports.conditions import Conditions
from clgen_bench.reports.run import RELEASED, Run
from clgen_bench.store.rows import MOSTLY_COPIES

_WON_BY_COPYING = ("ta_fid", *(f"final_{name}" for name in ("fid", "kid", "precision", "recall", "fidelity", "cas")))


class Caution(NamedTuple):
    text: str
    never_bold: tuple[str, ...] = ()
    """The scores, such as `ta_fid`, in which the row does not compete for the best."""
    only_beside: tuple[str, ...] = ()
    """The scores that it is about, if a table without them has no need of it."""


def cautions_for(entry: Entry, comparison: Comparison) -> list[Caution]:
    texts = [
        *_on_orders(entry, comparison),
        *_on_origin(entry),
        *_on_budget(entry, comparison.conditions),
    ]
    return [*map(Caution, texts), *_on_samples(entry), *_on_copies(entry)]


def _on_orders(entry: Entry, comparison: Comparison) -> Iterator[str]:
    covered = Counter(other.orders for other in comparison.entries)
    if entry.orders != max(covered, key=lambda orders: (len(orders), covered[orders])):
        names = sorted({f"order {run.config['order'] or list(run.order)}" for run in entry.runs})
        yield f"Covers other orders than the fullest row: {', '.join(names)}."


def _on_origin(entry: Entry) -> Iterator[str]:
    first = entry.runs[0]
    if entry.reference and REFERENCE_TAG not in entry.title:
        yield "Measured by the clgen-bench project under the same conditions."
    if first.record["imported"]:
        yield "Imported from other code's outputs, with no claim on budget or memory."
    elif first.code != RELEASED and not all(run.record["measured"] for run in entry.runs):
        yield "Its budget and memory were not measured in full: it has runs from an earlier version of clgen-bench."
    if why := first.record["code"]["unknown"]:
        yield f"Its code could not be identified, so it is averaged with no other run: {why.rstrip('.')}."


def _on_budget(entry: Entry, conditions: Conditions) -> Iterator[str]:
    trained = [run for run in entry.runs if not run.record["imported"]]
    declared = sorted({run.record["departure"] for run in trained if run.record["departure"]})
    measured = dict.fromkeys(phrase for run in trained for phrase in _measured_departures(run, conditions))
    yield from (f"Departs from the budget: {departure}." for departure in declared)
    if measured:
        yield f"As measured, it left the budget: {'; '.join(measured)}."
    if not declared and not measured:
        counts = {count for run in trained for count in _measurements(run)}
        if counts - {conditions.measurements}:
            yield f"Its accuracy was measured {span(counts)} times an experience."


def _measured_departures(run: Run, conditions: Conditions) -> list[str]:
    if run.record["measured"]:
        return run.record["measured"]["departures"]
    steps = set(run.steps or [])
    undeclared = steps - {conditions.iterations} and not run.record["departure"]
    return [f"took {span(steps)} steps an experience"] if undeclared else []


def _measurements(run: Run) -> set[int]:
    return set(Counter(row.experience for row in run.rows["accuracy"] if row.task == 1).values())


def _on_samples(entry: Entry) -> Iterator[Caution]:
    if any(row.value < 2 for runs in entry.with_fid.values() for run in runs for row in run.rows["samples"]):
        yield Caution("It drew some class fewer than twice; that class's FID is of a draw from all its images.")
    if any(run.rows["fidelity"] and run.record["strategy"]["draws"] == "unconditional" for run in entry.runs):
        text = "It cannot be asked for a class; fidelity and CAS take the labels that its own classifier gives."
        yield Caution(text, only_beside=("final_fidelity", "final_cas"))


def _on_copies(entry: Entry) -> Iterator[Caution]:
    """One experience of one run is enough, since TA-FID averages over them all."""
    runs = (run for own in entry.with_fid.values() for run in own)
    measurements = (own for run in runs for own in grouped(run.rows["copies"], lambda row: row[:4]).values())
    if any(fmean(row.value for row in own) > MOSTLY_COPIES for own in measurements):
        text = "Most of its samples are copies of training images, so its scores of images are never bold."
        yield Caution(text, never_bold=_WON_BY_COPYING)


def span(counts: set[int]) -> str:
    return str(min(counts)) if len(counts) == 1 else f"{min(counts)} to {max(counts)}"
