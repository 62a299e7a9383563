"""One finished run, as a report sees it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from clgen_bench.config.networks import PAPER
from clgen_bench.config.settings import BACKBONE, Settings
from clgen_bench.errors import UserError
from clgen_bench.store.folder import Record, RunFolder
from clgen_bench.store.rows import Row, summarise, variant_of
from clgen_bench.store.syntax import digest

RELEASED = "released"
"""The code of a built-in strategy that nobody has edited."""

Order = tuple[str, ...]
Trial = tuple[Order, int]
"""A class order and a seed."""


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    record: Record
    rows: dict[str, list[Row]]
    """By metric."""
    scores: dict[str, float | None]
    """The summary. A score of images has its FID definition in its name, as in `ta_fid[resnet18-1000-c9bc29]`."""
    code: str
    """Equal for runs whose code is known to be equal, and for no others."""
    reference: bool = False
    """It came with the package."""
    published: float | None = None
    """The paper's TA-ACC for this method."""

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        record = _under_its_backbone(folder.read_record())
        if record["status"] != "finished":
            raise UserError(f"it failed: {record.get('error')}" if record["status"] == "failed" else "it is unfinished")
        all_rows, rows = folder.read_rows(record), defaultdict(list)
        for row in all_rows:
            rows[row.metric].append(row)
        summary = record["summary"]
        if summarise([]).keys() - summary.keys():  # scores that are newer than the run
            summary = summarise(all_rows, record["fid_variant"]) | summary
        # The others come back under keys that name their definitions.
        scores = {
            name: summary[name] for name in summary if name == "final_acc" or not name.startswith(("final_", "ta_fid"))
        }
        run = cls(folder, record, rows, scores | _defined_scores(all_rows, record), _code(folder, record))
        seconds, steps = scores.get("train_seconds"), run.measured["measured_steps"]
        run.scores["ms_per_step"] = 1000 * seconds / steps if seconds is not None and steps else None
        return run

    @property
    def config(self) -> dict[str, Any]:
        return self.record["config"]

    @cached_property
    def order(self) -> Order:
        return tuple(self.config["class_order"])

    @property
    def trial(self) -> Trial:
        return self.order, self.config["seed"]

    @property
    def fid_variants(self) -> list[str]:
        """The definitions that have been measured to the end."""
        return [variant for variant in self.record["fid_definitions"] if f"final_fid[{variant}]" in self.scores]

    @cached_property
    def steps(self) -> list[int] | None:
        """In each experience. A run that did not count them measured its state after the last one."""
        if self.record["imported"]:
            return None
        measured = self.record["measured"]
        return measured["steps"] if measured else [row.iteration for row in self.rows["state_bytes"]]

    @cached_property
    def progress(self) -> dict[tuple[int, int], float]:
        """The experiences trained at each (experience, iteration) that was measured.

        Runs can differ in their steps, so a measurement is placed by its number within its experience.
        """
        measured = defaultdict(set)
        for metric in ("accuracy", "logged", "fid"):
            for row in self.rows[metric]:
                measured[row.experience].add(row.iteration)
        return {
            (experience, iteration): experience - 1 + number / len(iterations)
            for experience, iterations in measured.items()
            for number, iteration in enumerate(sorted(iterations), 1)
        }

    @property
    def machine(self) -> str | None:
        hardware, threads, precision = (self.record[key] for key in ("hardware", "threads", "precision"))
        return hardware and f"{hardware} ({threads} thread{'s' * (threads != 1)}, {precision})"

    @property
    def measured(self) -> dict[str, int | None]:
        """What training took in all, and the size of the networks."""
        measured = self.record["measured"] or {}
        counts = {"steps": self.steps, "updates": measured.get("updates"), "images": measured.get("images")}
        totals = {f"measured_{name}": sum(each) if each and None not in each else None for name, each in counts.items()}
        return totals | {"measured_weights": measured.get("weights")}


def _under_its_backbone(record: Record) -> Record:
    """A run that did not use the backbone that it was given stands with the runs that were given none."""
    given = record["budget"]["backbone"]
    if given == PAPER or not record["measured"] or given in record["measured"]["backbones"]:
        return record
    budget = record["budget"] | {key: Settings.model_fields[key].default for key in BACKBONE}
    return record | {"budget": budget, "config": record["config"] | {"backbone": f"{given} (not used)"}}


def _code(folder: RunFolder, record: Record) -> str:
    if record["code"]["unknown"]:
        return f"unknown-{digest(str(folder.path.resolve()))}"
    return record["code"]["digest"] or ("imported" if record["imported"] else RELEASED)


def _defined_scores(rows: list[Row], record: Record) -> dict[str, float | None]:
    """For each definition: the final mean over the classes of every metric, and the task average of the FIDs."""
    users = (variant_of(each["fid_variant"], each["code"]) for each in record["metric_definitions"])
    by_key, variants = defaultdict(list), {*record["fid_definitions"], *users}
    for row in rows:
        if row.variant in variants and row.metric not in ("confusion", "logged", "samples", "real"):
            by_key[row.metric, row.variant].append(row)
    scores: dict[str, float | None] = {}
    for (metric, variant), own in by_key.items():
        if final := [row.value for row in own if row.experience == len(record["experiences"])]:
            name = "floor" if metric == "fid_floor" else metric
            if name in ("fid", "floor"):
                as_fids = (row._replace(metric="fid") for row in own)
                scores[f"ta_{name}[{variant}]"] = summarise(as_fids, variant)["ta_fid"]
            scores[f"final_{name}[{variant}]"] = fmean(final)
    return scores
