"""Decides which runs may be compared, and which may be averaged."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from clgen_bench.config.parsing import flatten
from clgen_bench.config.protocol import Protocol
from clgen_bench.config.settings import BUDGET, IDENTITY
from clgen_bench.reports.conditions import Conditions, ScoredImages
from clgen_bench.reports.estimates import Estimate
from clgen_bench.reports.finding import LeftOut
from clgen_bench.reports.run import RELEASED, Order, Run, Trial
from clgen_bench.store.migration import released

T = TypeVar("T")

REFERENCE_TAG = " [ref.]"
_FEW_SETTINGS = 2


@dataclass(eq=False)
class Entry:
    """A table's row: one strategy, with one code and one set of settings."""

    label: str
    runs: list[Run] = field(default_factory=list)
    """One for each trial."""
    with_fid: dict[str, list[Run]] = field(default_factory=dict)
    """For each FID definition, one run for each trial that has it."""
    scores: dict[Trial, dict[str, float | None]] = field(default_factory=dict)
    new_name: str | None = None
    """From the user's layout."""

    @property
    def title(self) -> str:
        if self.new_name or not self.bound:
            return self.new_name or self.label
        # Methods with networks of their own beat joint, so it bounds nothing.
        role = "all data, shared network" if self.strategy == "joint" else f"{self.bound} bound"
        return f"{self.label} ({role})"

    @property
    def strategy(self) -> str:
        return self.runs[0].config["strategy"]

    @property
    def bound(self) -> str | None:
        return self.runs[0].record["strategy"]["bound"]

    @property
    def reference(self) -> bool:
        return self.runs[0].reference

    @property
    def published(self) -> float | None:
        return self.runs[0].published if len({run.published for run in self.runs}) == 1 else None

    @property
    def orders(self) -> frozenset[Order]:
        return frozenset(run.order for run in self.runs)

    def add(self, run: Run, left_out: LeftOut) -> None:
        """A trial counts once. A repeat can still bring the FID of another definition."""
        known = self.scores.get(run.trial, {})
        new_fids = [variant for variant in run.fid_variants if f"final_fid[{variant}]" not in known]
        for variant in new_fids:
            self.with_fid.setdefault(variant, []).append(run)
        if known:
            but = ", but for its FID" if new_fids else ""
            left_out[run.folder.path] = f"it repeats the settings, order and seed of another run{but}"
            brought = tuple(f"[{variant}]" for variant in new_fids)
            known |= {name: value for name, value in run.scores.items() if name.endswith(brought)}
        else:
            self.runs.append(run)
            self.scores[run.trial] = run.scores | run.measured

    def values(self, score: str) -> dict[Trial, float]:
        return {trial: value for trial, scores in self.scores.items() if (value := scores.get(score)) is not None}

    def estimate(self, score: str) -> Estimate | None:
        return Estimate.of(self.values(score))

    def difference(self, baseline: "Entry", score: str) -> Estimate | None:
        return Estimate.of_difference(self.values(score), baseline.values(score))


@dataclass
class Comparison:
    conditions: Conditions
    test_set: ScoredImages
    entries: list[Entry]

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def description(self) -> str:
        return self.conditions.describe(self.test_set)

    @cached_property
    def machines(self) -> list[str]:
        return sorted({run.machine for run in self.runs if run.machine})

    @cached_property
    def fid_definitions(self) -> dict[str, dict[str, Any]]:
        examples = {variant: runs[0] for entry in self.entries for variant, runs in entry.with_fid.items()}
        return {variant: examples[variant].record["fid_definitions"][variant] for variant in sorted(examples)}

    def fid_name(self, variant: str) -> str:
        """The extractor, or the whole id where that would not tell two definitions apart."""
        extractors = Counter(definition["extractor"] for definition in self.fid_definitions.values())
        extractor = self.fid_definitions[variant]["extractor"]
        return extractor if extractors[extractor] == 1 else variant

    def find(self, name: str) -> Entry | None:
        """The row of that label, or else that strategy's row with the fewest changed settings."""
        exact = [entry for entry in self.entries if entry.label == name]
        same = exact or [entry for entry in self.entries if entry.strategy == name]
        return min(same, key=lambda entry: (len(entry.runs[0].record["changed"]), entry.label), default=None)


def compare(runs: Iterable[Run], left_out: LeftOut) -> list[Comparison]:
    comparisons = []
    for conditions, comparable in grouped(runs, Conditions.of).items():
        entries = []
        for (_, reference), own in grouped(comparable, lambda run: (run.config["strategy"], run.reference)).items():
            variants = list(grouped(own, _what_ran).values())
            for label, variant in zip(_labels([runs[0] for runs in variants]), variants, strict=True):
                entries.append(Entry(label + REFERENCE_TAG * reference))
                for run in variant:
                    entries[-1].add(run, left_out)
        comparisons.append(Comparison(conditions, ScoredImages.of(comparable), sorted(entries, key=_rank)))
    return sorted(comparisons, key=lambda comparison: repr(comparison.conditions))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def own_settings(run: Run) -> dict[str, Any]:
    return flatten({key: value for key, value in run.config.items() if key not in (*IDENTITY, *Protocol.model_fields)})


def as_typed(value: object) -> str:
    return "null" if value is None else str(value)


def _what_ran(run: Run) -> Hashable:
    return run.code, run.record["imported"], json.dumps(own_settings(run), sort_keys=True)


def _rank(entry: Entry) -> tuple[bool, float]:
    accuracy = entry.estimate("final_acc")
    return entry.bound is not None, -accuracy.mean if accuracy else 1


def _labels(examples: list[Run]) -> list[str]:
    """For the rows of one strategy. Each names what its user changed, and what else tells the rows apart."""
    strategy, settings = examples[0].config["strategy"], list(map(own_settings, examples))
    keys = {key for each in settings for key in each}
    differing = {key for key in keys if len({repr(each.get(key, ...)) for each in settings}) > 1}
    # An edited built-in strategy must not pass for the released one, even where it stands alone.
    name_code = len({run.code for run in examples}) > 1 or strategy in released()["defaults"]

    def label(run: Run, values: dict[str, Any], also: set[str]) -> str:
        named = (run.record["changed"].keys() - (set(BUDGET) - differing)) | also
        parts = [f"{key}={as_typed(value)}" for key, value in values.items() if key in named]
        if name_code and run.code != RELEASED:
            parts.append("imported" if run.code == "imported" else f"code={run.code.removeprefix('unknown-')[:6]}")
        return f"{strategy} ({', '.join(parts)})" if parts else strategy

    short = [label(*pair, also=set()) for pair in zip(examples, settings, strict=True)]
    if len(differing) > _FEW_SETTINGS and len(set(short)) == len(short):
        return short
    return [label(*pair, also=differing) for pair in zip(examples, settings, strict=True)]
