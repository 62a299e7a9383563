"""Runs, benchmarks and strategies from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from clgen_bench.config.parsing import merge, validate
from clgen_bench.config.settings import PROFILES, Protocol, resolve
from clgen_bench.data.definition import Definition
from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import UserError
from clgen_bench.learners.strategy import Strategy
from clgen_bench.metrics.evaluation import Evaluation
from clgen_bench.registry import find_benchmark, find_strategy
from clgen_bench.runs.plan import Request, choose_device, make_plan, strategy_defaults
from clgen_bench.runs.progress import display
from clgen_bench.runs.runner import execute
from clgen_bench.store.folder import RunFolder


def run(
    benchmark: str | Path | Definition,
    strategy: str | type[Strategy],
    *,
    profile: str = "fast",
    order: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    restart: bool = False,
    loggers: Sequence[Any] = (),
) -> RunFolder:
    """What `clgen-bench run` does. The result has the folder's `path` and the run's `summary`."""
    plan = make_plan(Request(benchmark, strategy, profile, order, seed, settings or {}, _path(data_dir)))
    with display() as show:
        return execute(plan, RunFolder(_path(out) or plan.default_folder()), device, restart, loggers, show)


def load_benchmark(
    benchmark: str | Path | Definition,
    order: int = 1,
    *,
    split: str = "test",
    class_order: Sequence[str | int] | None = None,
    images_per_class: int | None = None,
    data_dir: str | Path | None = None,
) -> Benchmark:
    """A benchmark's Avalanche streams, `train_stream` and `test_stream`."""
    protocol = validate(Protocol, {"split": split, "class_order": class_order, "images_per_class": images_per_class})
    definition = find_benchmark(benchmark)
    return Benchmark.prepare(definition, definition.load(_path(data_dir)), order, protocol)


def create_strategy(
    strategy: str | type[Strategy],
    benchmark: Benchmark,
    *,
    profile: str = "fast",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    plugins: Sequence[Any] = (),
    evaluator: Evaluation | None = None,
) -> Strategy:
    """A strategy with a profile's settings, to train in a script of your own."""
    cls, definition, size = find_strategy(strategy).cls, benchmark.definition, benchmark.shape.height
    if misplaced := merge(settings or {}).keys() & Protocol.model_fields:
        raise UserError(f"{min(misplaced)} is not the strategy's setting; give it to load_benchmark or Evaluation")
    shared = definition.profile(profile) if definition else PROFILES[size][profile]
    own = strategy_defaults(cls, profile, size, definition.name if definition else "")
    resolved, _ = resolve(cls.Settings, shared, own, settings or {})
    where = choose_device(device)
    return cls(shape=benchmark.shape, settings=resolved, seed=seed, device=where, plugins=plugins, evaluator=evaluator)


def _path(path: str | Path | None) -> Path | None:
    return Path(path).expanduser() if path else None
