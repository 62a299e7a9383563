"""Opens a finished run: its models after each experience, and its data."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clgen_bench.config.layers import resolve
from clgen_bench.config.protocol import Protocol
from clgen_bench.config.settings import IDENTITY, Settings
from clgen_bench.data.benchmarks import benchmark_files, find_benchmark
from clgen_bench.data.definition import Definition
from clgen_bench.data.images import ImageShape
from clgen_bench.data.stream import Benchmark
from clgen_bench.devices.choice import choose_device
from clgen_bench.errors import UserError
from clgen_bench.learners.contract import Learner
from clgen_bench.nets.timm_models import without_downloads
from clgen_bench.runs.earlier import code_difference
from clgen_bench.runs.methods import Method, find_strategy, is_installed
from clgen_bench.runs.networks import require_networks
from clgen_bench.runs.storage import load_model
from clgen_bench.store.folder import RunFolder


class FinishedRun:
    def __init__(
        self,
        path: str | Path | RunFolder,
        strategy: str | type | None = None,
        device: str = "auto",
        backbone: str | type | None = None,
        generator: str | type | None = None,
    ) -> None:
        self.folder = path if isinstance(path, RunFolder) else RunFolder(Path(path).expanduser())
        self.device, self.record = choose_device(device), self.folder.read_record()
        self.config = self.record["config"]
        if self.record["status"] != "finished":
            raise UserError(f"the run in {self.folder.path} has not finished; give its run command again to resume it")
        if self.record["imported"]:
            raise UserError(
                f"{self.folder.path} holds imported results and no model; import them again for other scores"
            )
        self.method = self._method(strategy)
        self.settings, self.protocol = self.resolve({})
        require_networks(self.settings, {"backbone": backbone, "generator": generator}, self.method.cls)
        self.shape = ImageShape(*self.record["image_shape"])
        self.classes: list[str] = self.config["class_order"]
        self.sizes = [len(classes) for classes in self.record["experiences"]]
        self._learner: Learner | None = None
        self._loaded = 0

    def learner_after(self, experience: int) -> Learner:
        """As it stood at the end of that experience, counted from 1. It is valid until the next call."""
        if not 1 <= experience <= len(self.sizes):
            raise UserError(f"experience {experience} is out of range; this run has 1 to {len(self.sizes)}")
        with without_downloads():
            if self._learner is None or experience < self._loaded:
                seed = self.config["seed"]
                self._learner = self.method.create(self.shape, len(self.classes), self.settings, seed, self.device)
            self._learner.import_state(load_model(self.folder.model_file(experience)), self.sizes[:experience])
        self._loaded = experience
        return self._learner

    def resolve(self, overrides: Mapping[str, Any]) -> tuple[Settings, Protocol]:
        saved = {key: value for key, value in self.config.items() if key not in IDENTITY}
        return resolve(self.method.settings_type, saved, overrides)

    def benchmark(self, given: str | Path | Definition | None, data_dir: Path | None) -> Benchmark:
        reference = given or self.record["benchmark_file"] or self.config["benchmark"]
        if not (given or reference in benchmark_files() or Path(str(reference)).exists()):
            raise UserError(
                f"the run's benchmark {reference} is not here; name its file with --benchmark, "
                "or in Python give what define_benchmark returns as benchmark="
            )
        definition = find_benchmark(reference)
        data = definition.load_matching(self.record["dataset_checksum"], data_dir)
        if data is None:
            raise UserError(f"the data of {definition.name} is not the data that this run was trained on")
        return Benchmark(data.under(self.protocol), self.record["experiences"])

    def require_generator(self) -> None:
        if not self.method.draws:
            raise UserError(f"{self.config['strategy']} only classifies, so it has no images to draw or measure")

    def _method(self, given: str | type | None) -> Method:
        name = self.config["strategy"]
        # The folder may be a stranger's, so its word can only choose among what is installed.
        if given is None and not (self.record["strategy"]["installed"] and is_installed(name)):
            raise UserError(f"this run's strategy {name!r} is not installed; name it with --strategy FILE.py:CLASS")
        method = find_strategy(given or name)
        if method.name != name:
            raise UserError(f"this run was made by {name!r}, not by {method.name!r}")
        if (difference := code_difference(self.record, method)) is not None:
            raise UserError(
                f"this run was made by another version of the strategy's code, which run.json has{difference}"
            )
        return method
