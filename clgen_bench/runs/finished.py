"""Draws from a finished run, and measures it again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.config.parsing import flatten, merge
from clgen_bench.config.settings import IDENTITY, Protocol, Settings, resolve
from clgen_bench.data.definition import Definition
from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import UserError, unknown
from clgen_bench.files import write
from clgen_bench.learners.inference import draw_classes, draw_images
from clgen_bench.learners.persistence import load_carried
from clgen_bench.learners.strategy import Strategy
from clgen_bench.metrics.fid import ClassFid
from clgen_bench.metrics.grids import as_png
from clgen_bench.registry import Method, benchmark_files, find_benchmark, find_strategy, strategy_entry_points
from clgen_bench.runs.plan import choose_device
from clgen_bench.runs.progress import Show
from clgen_bench.runs.record import require_same_source
from clgen_bench.runs.storage import load_model
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row

MAX_SAMPLES = 10_000
_SEARCH_ROUNDS = 100


class FinishedRun:
    def __init__(self, path: Path, strategy: str | type[Strategy] | None = None, device: str = "auto") -> None:
        self.folder, self.device = RunFolder(path), choose_device(device)
        self.record = self.folder.read_record()
        self.config = self.record["config"]
        if self.record["status"] != "finished":
            raise UserError(f"the run in {path} has not finished; give its run command again to resume it")
        self.method = self._method(strategy)
        self.settings, self.protocol = self._resolve({})
        self.classes: list[str] = self.config["class_order"]

    def strategy_after(self, experience: int) -> Strategy:
        """As it stood at the end of that experience, counted from 1."""
        shape, seed = ImageShape(*self.record["image_shape"]), self.config["seed"]
        strategy = self.method.cls(shape=shape, settings=self.settings, seed=seed, device=self.device)
        sizes = [len(classes) for classes in self.record["experiences"][:experience]]
        load_carried(strategy, load_model(self.folder.model_file(experience)), sizes)
        return strategy

    def sample(self, out: Path, class_name: str | None = None, count: int = 64, seed: int = 0) -> None:
        """A PNG grid of one class, or of all in turn."""
        self._require_generator()
        if not 1 <= count <= MAX_SAMPLES:
            raise UserError(f"-n {count} is out of range; the nearest valid count is {min(max(count, 1), MAX_SAMPLES)}")
        if class_name is not None and class_name not in self.classes:
            raise unknown("class", class_name, self.classes)
        if out.suffix.lower() != ".png" or out.exists():
            raise UserError(f"--out must name a .png file that does not exist yet, not {out}")
        strategy = self.strategy_after(len(self.record["experiences"]))
        with forked_rng(seed % 2**32, self.device):
            if class_name is None:
                labels = torch.arange(count, device=self.device) * len(self.classes) // count
                images = draw_images(strategy, labels, strategy.shape)
            else:
                images = self._draw_class(strategy, self.classes.index(class_name), count)
        write(out, as_png(images, columns=round(count**0.5)))

    def score(
        self,
        settings: Mapping[str, Any],
        benchmark: str | Path | Definition | None = None,
        data_dir: Path | None = None,
        show: Show = lambda share, doing: None,
    ) -> str:
        """Add the measurements of one FID definition to the folder, and return the definition's id."""
        self._require_generator()
        if other := [key for key in flatten(settings) if not key.startswith("fid.")]:
            raise UserError(f"score cannot change {other[0]}; it takes fid.samples, fid.precision and fid.weights")
        extractor = merge(settings).get("fid", {}).get("extractor")
        # A file of weights belongs to the extractor that it was given for.
        forgotten = {"fid.weights": None} if extractor not in (None, self.protocol.fid.extractor) else {}
        wanted = self._resolve(forgotten | dict(settings))[1].fid
        if wanted.extractor == "none":
            raise UserError("name the extractor to measure with, as in --fid resnet18")
        measure = ClassFid(self._benchmark(benchmark, data_dir), wanted, self.device)
        with self.folder.locked():
            record, rows = self.folder.read_record(), self.folder.read_rows()
            record["fid_definitions"][measure.variant] = measure.definition
            self.folder.write_record(record)
            for experience in range(1, len(record["experiences"]) + 1):
                show((experience - 1) / len(record["experiences"]), f"experience {experience}")
                rows += list(self._missing_rows(measure, experience, rows))
                self.folder.write_rows(rows)
        return measure.variant

    def _missing_rows(self, measure: ClassFid, experience: int, rows: list[Row]) -> Iterator[Row]:
        earlier = [row for row in rows if row.experience == experience]
        have = {(row.metric, row.class_name) for row in earlier if row.variant == measure.variant}
        if not any(metric == "kid" for metric, _ in have):
            strategy, last_step = self.strategy_after(experience), max(row.iteration for row in earlier)
            for metric, name, value in measure.measure(strategy, strategy, experience, in_full=True):
                if (metric, name) not in have:
                    yield Row(experience, last_step, metric, measure.variant, None, name, value)

    def _method(self, given: str | type[Strategy] | None) -> Method:
        name = self.config["strategy"]
        # The folder may be a stranger's, so its word can only choose among what is installed.
        if given is None and not (self.record["strategy"]["installed"] and name in strategy_entry_points()):
            raise UserError(f"this run's strategy {name!r} is not installed; name it with --strategy FILE.py:CLASS")
        method = find_strategy(given or name)
        if method.name != name:
            raise UserError(f"this run was made by {name!r}, not by {method.name!r}")
        require_same_source(self.record, method.source, "this run was made by", "run.json holds the text of that one")
        return method

    def _resolve(self, overrides: Mapping[str, Any]) -> tuple[Settings, Protocol]:
        saved = {key: value for key, value in self.config.items() if key not in IDENTITY}
        return resolve(self.method.cls.Settings, saved, overrides)

    def _benchmark(self, given: str | Path | Definition | None, data_dir: Path | None) -> Benchmark:
        reference = given or self.record["benchmark_file"] or self.config["benchmark"]
        if not (given or reference in benchmark_files() or Path(str(reference)).is_file()):
            raise UserError(f"the run's benchmark {reference} is not here; name its file with --benchmark")
        definition = find_benchmark(reference)
        data = definition.load(data_dir)
        if data.checksum != self.record["dataset_checksum"]:
            raise UserError(f"the data of {definition.name} is not the data that this run was trained on")
        return Benchmark(data.under(self.protocol), self.record["experiences"])

    def _require_generator(self) -> None:
        if not self.record["strategy"]["draws"]:
            raise UserError(f"{self.config['strategy']} only classifies, so it has no images to draw or measure")

    def _draw_class(self, strategy: Strategy, label: int, count: int) -> torch.Tensor:
        if self.record["strategy"]["draws"] == "conditional":
            return draw_images(strategy, torch.full((count,), label, device=self.device), strategy.shape)
        found = ImageSet.empty()
        for _ in range(_SEARCH_ROUNDS):
            found += draw_classes(strategy, strategy, strategy.classes, count, strategy.shape).of_class(label)
            if len(found) >= count:
                return found.images[:count]
        raise UserError(
            f"this generator cannot choose its class, and only {len(found)} of "
            f"{_SEARCH_ROUNDS * count * strategy.classes} images were a {self.classes[label]}; leave out --class"
        )
