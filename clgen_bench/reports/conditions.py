"""What runs must share to stand in one table, and the words for it."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from clgen_bench.config.networks import PAPER
from clgen_bench.reports.run import Run


class Conditions(NamedTuple):
    benchmark: str
    data: str
    sizes: tuple[int, ...]
    split: str
    images_per_class: int | None
    iterations: int
    batch_size: int
    width: int
    backbone: str
    pretrained: bool
    freeze: bool
    backbone_size: int | None
    generator: str
    evaluations: int

    @classmethod
    def of(cls, run: Run) -> "Conditions":
        shared = {key: run.config[key] for key in ("benchmark", "split", "images_per_class", "evaluations")}
        sizes = tuple(map(len, run.record["experiences"]))
        return cls(data=run.record["dataset_checksum"], sizes=sizes, **shared, **run.record["budget"])

    @property
    def measurements(self) -> int:
        """In an experience, which has at most one after each step."""
        return min(self.evaluations, self.iterations)

    @property
    def _networks(self) -> str:
        """Those that are not the paper's."""
        kind = f"{'frozen ' * self.freeze}{'pretrained ' * self.pretrained}backbone"
        size = f" at {self.backbone_size} pixels" if self.backbone_size else ""
        backbone = f", {kind} {self.backbone}{size}" if self.backbone != PAPER else ""
        return backbone + (f", generator {self.generator}" if self.generator != PAPER else "")

    def describe(self, test_set: "ScoredImages") -> str:
        sizes = f"{len(self.sizes)} x {self.sizes[0]}" if len(set(self.sizes)) == 1 else "+".join(map(str, self.sizes))
        limit = f", {self.images_per_class} images a class" if self.images_per_class else ""
        budget = f"{self.iterations} steps of batch {self.batch_size} at width {self.width}{self._networks}"
        measured = "once" if self.measurements == 1 else f"{self.measurements} times"
        return f"{sizes} classes, {test_set.name}{limit}; {budget}, measured {measured} an experience"


class ScoredImages(NamedTuple):
    """The images that accuracy is measured on. Older runs do not say, so any run of a table speaks for all."""

    name: str
    images: int | None
    copies: int | None
    """Of training images."""

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "ScoredImages":
        known = {key: value for run in runs for key, value in run.record["test_set"].items() if value is not None}
        if runs[0].config["split"] == "validation":
            name = "validation split"
        elif known.get("held_out"):
            name = "scored on a held-out fifth"
        elif "held_out" in known or on_built_in_benchmark(runs[0]):
            name = "test split"
        else:
            name = "scored on test images that may be a held-out fifth"
        return cls(name, known.get("images"), known.get("copies"))


def on_built_in_benchmark(run: Run) -> bool:
    file = files("clgen_benchmarks") / f"{run.config['benchmark']}.yaml"
    return not run.record.get("benchmark_file") and file.is_file()
