"""The notes that apply to a whole table."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from clgen_bench.reports.cautions import cautions_for, span
from clgen_bench.reports.columns import Column
from clgen_bench.reports.comparison import REFERENCE_TAG, Entry
from clgen_bench.reports.estimates import Estimate
from clgen_bench.reports.run import Trial
from clgen_bench.reports.view import View


class Note(NamedTuple):
    mark: str
    """Empty for a note on the whole table."""
    text: str
    technical: bool = False
    """Such as hashes and hardware, which only the web page shows."""


def notes_on_scores(
    view: View, columns: list[Column], sizes: dict[str, set[int]], bold: bool, floors: bool
) -> list[Note]:
    texts = [_on_intervals(sizes)]
    if bold and sizes:
        texts.append("Bold: the best method, and any that a paired t-test (Holm, 5%) cannot tell from it.")
        trials = {frozenset(entry.scores) for entry in view.entries if not entry.bound}
        if not all(map(_can_be_tested, combinations(trials, 2))):
            texts.append("A row that has fewer than two pairs with the best cannot be tested.")
    elif bold:
        texts.append("Bold: the best method, without a test.")
    if floors:
        texts.append("Floor: what real images score in place of generated ones.")
    if any(column.ceiling for column in columns):
        texts.append("CAS: test accuracy of a classifier fitted on samples; real: fitted on the training images.")
    if any(column.score == "published_ta_acc" for column in columns):
        texts.append(
            "Published: not measured, but from the supplement of He et al. (2024), at that paper's own budget."
        )
    technical = [Note("", text, technical=True) for text in _on_provenance(view)]
    return [Note("", text) for text in (*texts, *_on_protocol(view, columns))] + technical


def _can_be_tested(pair: tuple[frozenset[Trial], frozenset[Trial]]) -> bool:
    difference = Estimate.of_difference(*(dict.fromkeys(trials, 0.0) for trials in pair))
    return bool(difference and difference.size > 1)


def notes_on_differences(view: View, baseline: Entry, columns: list[Column], sizes: dict[str, set[int]]) -> list[Note]:
    texts = [f"Each row less {baseline.title}, paired on the orders that both have, or on the seeds of one order."]
    texts += [f"{baseline.title}: {caution.text}" for caution in cautions_for(baseline, view.comparison)]
    test = (
        [Note("*", "p < 0.05 in a paired t-test, with Holm's correction for the number of methods.")] if sizes else []
    )
    return test + [Note("", text) for text in (*texts, _on_intervals(sizes), *_on_protocol(view, columns))]


def _on_intervals(sizes: dict[str, set[int]]) -> str:
    if "orders" in sizes:
        return f"Mean ± 95% interval over {span(sizes['orders'])} class orders, with the seeds of each averaged first."
    if "seeds" in sizes:
        return f"Mean ± 95% interval over {span(sizes['seeds'])} seeds of one class order."
    return "Each figure is of one run, so it has no interval."


def _on_protocol(view: View, columns: list[Column]) -> Iterator[str]:
    comparison = view.comparison
    if copies := comparison.test_set.copies:
        yield f"Copies of training images make up {copies} of the {comparison.test_set.images} scored images."
    if any(entry.reference and entry.title.count(REFERENCE_TAG) for entry in view.entries):
        yield "[ref.]: measured by the clgen-bench project under the same conditions."
    for variant in dict.fromkeys(column.variant for column in columns if column.variant):
        definition = comparison.fid_definitions[variant]
        runs = (run for entry in view.entries for run in entry.with_fid.get(variant, []))
        real = {int(row.value) for run in runs for row in run.rows["real"] if row.variant == variant}
        against = definition["real"] + (f" ({span(real)} a class)" if real else "")
        model = f"{definition['model']} at " if "model" in definition else ""
        yield (
            f"FID[{comparison.fid_name(variant)}]: {definition['samples']} samples a class against {against}, "
            f"{model}{definition['input_size']} px, {definition['precision']}."
        )
    if len(comparison.machines) > 1 and any(column.timed for column in columns):
        yield "Times are not comparable, since the runs differ in hardware, threads or precision."


def _on_provenance(view: View) -> Iterator[str]:
    comparison = view.comparison
    if len(view.drawn) < len(view.entries):
        yield "The figures show only the most accurate of the reference's rows; --rows chooses others."
    yield f"Data: {comparison.conditions.data[:8]}."
    for variant, definition in comparison.fid_definitions.items():
        yield f"FID[{comparison.fid_name(variant)}] has the id {variant} and the weights {definition['weights'][:8]}."
    if comparison.machines:
        yield f"Timed on {'; '.join(comparison.machines)}."
    yield f"clgen-bench {', '.join(sorted({run.record['code_version'] for run in comparison.runs}))}."
