"""Decides which runs may be compared, and which may be averaged."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from scipy.special import stdtrit

from clgen_bench.config.parsing import flatten
from clgen_bench.config.settings import BUDGET, IDENTITY, Protocol
from clgen_bench.report.results import LeftOut, Run

T = TypeVar("T")
Trial = tuple[tuple[str, ...], int]
"""A class order and a seed."""

_FEW_SETTINGS = 2


class Estimate(NamedTuple):
    mean: float
    margin: float | None
    """Half the 95% interval of the mean, by Student's t. One run has none."""
    runs: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate | None":
        if len(values) < 2:
            return cls(values[0], None, 1) if values else None
        return cls(
            fmean(values), float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5, len(values)
        )


class Conditions(NamedTuple):
    """What runs must share to stand in one table."""

    benchmark: str
    data: str
    sizes: tuple[int, ...]
    split: str
    images_per_class: int | None
    iterations: int
    batch_size: int
    width: int
    evaluations: int

    @classmethod
    def of(cls, run: Run) -> "Conditions":
        shared = {key: run.config[key] for key in ("benchmark", "split", "images_per_class", "evaluations")}
        sizes = tuple(map(len, run.record["experiences"]))
        return cls(data=run.record["dataset_checksum"], sizes=sizes, **shared, **run.record["budget"])

    def describe(self) -> str:
        sizes = f"{len(self.sizes)} x {self.sizes[0]}" if len(set(self.sizes)) == 1 else "+".join(map(str, self.sizes))
        limit = f", {self.images_per_class} images a class" if self.images_per_class else ""
        budget = f"{self.iterations} steps of batch {self.batch_size} at width {self.width}"
        measured = f"measured {self.evaluations} times an experience"
        return f"{sizes} classes, {self.split} split{limit}; {budget}, {measured}; data {self.data[:8]}"


@dataclass
class Entry:
    """A table's row: one strategy with one set of settings."""

    label: str
    runs: list[Run] = field(default_factory=list)
    """One for each trial."""
    with_fid: dict[str, list[Run]] = field(default_factory=dict)
    """For each FID definition, one run for each trial that has it."""
    scores: dict[Trial, dict[str, float | None]] = field(default_factory=dict)

    @property
    def strategy(self) -> str:
        return self.runs[0].config["strategy"]

    @property
    def bound(self) -> str | None:
        return self.runs[0].record["strategy"]["bound"]

    @property
    def published(self) -> float | None:
        return self.runs[0].published

    def add(self, run: Run, left_out: LeftOut) -> None:
        """A trial counts once. A repeat can still bring the FID of another definition."""
        trial, scores = (run.order, run.config["seed"]), run.scores
        known = self.scores.get(trial, {})
        new_fids = [variant for variant in run.fids if f"ta_fid[{variant}]" not in known]
        for variant in new_fids:
            self.with_fid.setdefault(variant, []).append(run)
        if known:
            but = ", but for its FID" if new_fids else ""
            left_out[run.folder.path] = f"it repeats the settings, order and seed of another run{but}"
        else:
            self.runs.append(run)
        self.scores[trial] = scores | known

    def values(self, score: str) -> dict[Trial, float]:
        return {trial: value for trial, scores in self.scores.items() if (value := scores.get(score)) is not None}

    def estimate(self, score: str) -> Estimate | None:
        return Estimate.of(list(self.values(score).values()))

    def difference(self, baseline: "Entry", score: str) -> Estimate | None:
        """Paired, on the trials that both have."""
        theirs = baseline.values(score)
        return Estimate.of([value - theirs[trial] for trial, value in self.values(score).items() if trial in theirs])


@dataclass
class Comparison:
    conditions: Conditions
    entries: list[Entry]

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def has_published(self) -> bool:
        return any(entry.published for entry in self.entries)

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
        return min(same, key=lambda entry: len(entry.runs[0].record["changed"]), default=None)


def compare(runs: Iterable[Run], left_out: LeftOut) -> list[Comparison]:
    comparisons = []
    for conditions, comparable in _grouped(runs, Conditions.of).items():
        entries = []
        by_strategy = _grouped(comparable, lambda run: (run.config["strategy"], run.reference))
        for (strategy, reference), own in by_strategy.items():
            variants = list(_grouped(own, lambda run: json.dumps(_settings(run), sort_keys=True)).values())
            for label, variant in zip(_labels(strategy, [runs[0] for runs in variants]), variants, strict=True):
                entries.append(Entry(f"{label} [ref.]" if reference else label))
                for run in variant:
                    entries[-1].add(run, left_out)
        entries.sort(key=lambda entry: (entry.bound is not None, -fmean(entry.values("ta_acc").values())))
        comparisons.append(Comparison(conditions, entries))
    return sorted(comparisons, key=lambda comparison: repr(comparison.conditions))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _settings(run: Run) -> dict[str, Any]:
    own = {key: value for key, value in run.config.items() if key not in IDENTITY and key not in Protocol.model_fields}
    source = run.record["strategy"]["source"]
    return flatten(own) | ({"code": hashlib.sha256(source.encode()).hexdigest()[:6]} if source else {})


def _labels(strategy: str, examples: list[Run]) -> list[str]:
    """Each names what its user changed, and what else it takes to tell the rows apart."""
    settings = [_settings(run) for run in examples]
    keys = {key for each in settings for key in each}
    differing = {key for key in keys if len({repr(each.get(key, ...)) for each in settings}) > 1}

    def label(run: Run, values: dict[str, Any], also: set[str]) -> str:
        named = (run.record["changed"].keys() - (set(BUDGET) - differing)) | also
        parts = [f"{key}={'null' if value is None else value}" for key, value in values.items() if key in named]
        return f"{strategy} ({', '.join(parts)})" if parts else strategy

    short = [label(*pair, also=set()) for pair in zip(examples, settings, strict=True)]
    if len(differing) > _FEW_SETTINGS and len(set(short)) == len(short):
        return short
    return [label(*pair, also=differing) for pair in zip(examples, settings, strict=True)]
