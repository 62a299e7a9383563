"""Runs, benchmarks and strategies from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from clgen_bench.config.layers import Profile
from clgen_bench.config.parsing import merge, validate
from clgen_bench.config.protocol import Protocol
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.definition import Definition
from clgen_bench.data.stream import Benchmark
from clgen_bench.devices.choice import choose_device
from clgen_bench.errors import UserError
from clgen_bench.metrics.evaluation import Evaluation
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.runs.methods import find_strategy
from clgen_bench.runs.plan import Request, make_plan, profile_of, require_mirror
from clgen_bench.runs.progress import display
from clgen_bench.runs.runner import execute
from clgen_bench.runs.scoring import final_scores, score_again
from clgen_bench.store.folder import RunFolder

Metrics = str | type | Sequence[str | type]


def run(
    benchmark: str | Path | Definition,
    strategy: str | type,
    *,
    profile: str = "fast",
    order: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    metrics: Metrics = (),
    device: str = "auto",
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    restart: bool = False,
    loggers: Sequence[Any] = (),
    log: str | Sequence[str] = (),
) -> RunFolder:
    """What `clgen-bench run` does. The result has the folder's `path` and the run's `summary`."""
    plan = make_plan(
        Request(benchmark, strategy, profile, order, seed, _with_metrics(settings, metrics), _path(data_dir))
    )
    folder = RunFolder(_path(out) or plan.default_folder())
    with display() as show:
        return execute(plan, folder, device, restart, loggers, [log] if isinstance(log, str) else log, show)


def score(
    folder: str | Path | RunFolder,
    fid: str | None = None,
    *,
    metrics: Metrics = (),
    settings: Mapping[str, Any] | None = None,
    strategy: str | type | None = None,
    backbone: str | type | None = None,
    generator: str | type | None = None,
    benchmark: str | Path | Definition | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
) -> dict[str, float]:
    """What `clgen-bench score` does. It returns the scores that the command prints."""
    finished = FinishedRun(folder, strategy, device, backbone, generator)
    wanted = merge(_with_metrics(settings, metrics), {"fid.extractor": fid} if fid else {})
    with display() as show:
        return final_scores(finished.folder, score_again(finished, wanted, benchmark, _path(data_dir), show))


def load_benchmark(
    benchmark: str | Path | Definition,
    order: int = 1,
    *,
    split: str = "test",
    class_order: Sequence[str | int] | None = None,
    classes_per_experience: int | Sequence[int] | None = None,
    images_per_class: int | None = None,
    data_dir: str | Path | None = None,
) -> Benchmark:
    """A benchmark's Avalanche streams, `train_stream` and `test_stream`."""
    stream = {"class_order": class_order, "classes_per_experience": classes_per_experience}
    protocol = validate(Protocol, stream | {"split": split, "images_per_class": images_per_class})
    definition = find_benchmark(benchmark)
    return Benchmark.prepare(definition, definition.load(_path(data_dir)), order, protocol)


def create_strategy(
    strategy: str | type,
    benchmark: Benchmark,
    *,
    profile: str = "fast",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    plugins: Sequence[Any] = (),
    evaluator: Evaluation | None = None,
) -> Any:
    """A strategy with a profile's settings, to train in a script of your own."""
    if misplaced := merge(settings or {}).keys() & Protocol.model_fields:
        raise UserError(f"{min(misplaced)} is not the strategy's setting; give it to load_benchmark or Evaluation")
    method, definition = find_strategy(strategy), benchmark.definition
    layer = profile_of(definition, profile) if definition else Profile.of_size(profile, benchmark.shape[1:])
    resolved, where = method.configure(layer, settings or {}).settings, choose_device(device)
    require_mirror(resolved, definition)
    return method.create(
        benchmark.shape, len(benchmark.classes), resolved, seed, where, plugins, evaluator
    ).as_strategy()


def _with_metrics(settings: Mapping[str, Any] | None, metrics: Metrics) -> dict[str, Any]:
    return dict(settings or {}) | ({"extra_metrics": metrics} if metrics else {})


def _path(path: str | Path | None) -> Path | None:
    return Path(path).expanduser() if path else None
