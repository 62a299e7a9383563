"""A sweep's description, from a file and flags, and the runs that it stands for."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from clgen_bench.config.parsing import Model, flatten, merge, parse_yaml, read_yaml, validate
from clgen_bench.data.bare import is_data
from clgen_bench.data.benchmarks import benchmark_files, find_benchmark
from clgen_bench.data.source import Text
from clgen_bench.errors import UserError
from clgen_bench.learners.catalogue import PREFIX
from clgen_bench.runs.plan import RUNS, Request

T = TypeVar("T")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list) else [value]


Several = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1)]


class SlurmSettings(Model):
    partition: Text | None = None
    account: Text | None = None
    gpus: NonNegativeInt = 0
    """For each run."""
    cpus: PositiveInt = 2
    memory_gb: PositiveInt | None = None
    minutes: PositiveInt = 240
    """The time limit. A run that reaches it is requeued and resumes."""
    requeues: NonNegativeInt = 20
    """How often a run may reach the limit."""


class Sweep(Model):
    benchmark: Several[str]
    strategy: Several[str]
    profile: str = "fast"
    order: Several[int] | None = [1]
    """None for all of each benchmark's."""
    seed: Several[int] = [0]
    set: dict[str, Any] = {}
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    log: Annotated[list[str], BeforeValidator(_as_list)] = []
    out: Path = RUNS
    report: str = "report"
    """The folder in `out` that the report goes to."""
    data_dir: Path | None = None
    slurm: SlurmSettings = SlurmSettings()

    def requests(self) -> Iterator[Request]:
        for name in self.benchmark:
            definition = find_benchmark(name)
            for strategy, values, order, seed in product(
                self.strategy, product(*self.vary.values()), self.order or definition.order_numbers, self.seed
            ):
                settings = merge(self.set, dict(zip(self.vary, values, strict=True)))
                yield Request(name, strategy, self.profile, order, seed, settings, self.data_dir)


def read_sweep(file: Path | None, flags: Mapping[str, Any], settings: Mapping[str, Any], vary: list[str]) -> Sweep:
    """Flags override the file. Paths in the file are relative to it."""
    values = {"report": f"report-{file.stem}"} | _anchored(read_yaml(file), file.parent) if file else {}
    given = {key: value for key, value in flags.items() if value is not None}
    values |= _anchored(given, Path())
    if "order" in values and values["order"] is None:
        raise UserError(f"{file}: order has no value; give it numbers or all, or remove it")
    if values.get("order") in ("all", ["all"]):
        values["order"] = None
    sweep = validate(Sweep, values, str(file or "sweep"))

    flagged, varied = flatten(settings), {}
    for assignment in vary:
        key, _, text = assignment.partition("=")
        varied[key.strip()] = parse_yaml(f"[{text}]", f"--vary {assignment}")
    if both := (varied.keys() & flagged.keys()) | (sweep.vary.keys() & flatten(sweep.set).keys()):
        raise UserError(f"{min(both)} is both set and varied; drop one of the two")
    varied = {key: values for key, values in sweep.vary.items() if key not in flagged} | varied
    settings = merge(sweep.set, settings)
    cluster = merge({"slurm": sweep.slurm.model_dump()}, {"slurm": settings.pop("slurm", {})})
    return validate(Sweep, sweep.model_dump() | cluster | {"set": settings, "vary": varied}, str(file or "sweep"))


def _anchored(values: dict[str, Any], base: Path) -> dict[str, Any]:
    """With absolute paths, since a worker may start elsewhere."""

    def absolute(path: object) -> str:
        return str((base / Path(str(path)).expanduser()).resolve())

    def benchmark(name: Any) -> Any:
        is_path = str(name).lower().endswith((".yaml", ".yml")) or is_data(Path(absolute(name)))
        return absolute(name) if name and is_path and name not in benchmark_files() else name

    def strategy(name: Any) -> Any:
        file, colon, cls = str(name).rpartition(":")
        return f"{absolute(file)}:{cls}" if colon and not name.startswith(PREFIX) else name

    paths = {key: absolute(values[key]) for key in ("out", "data_dir") if values.get(key)}
    lists = {"benchmark": benchmark, "strategy": strategy}
    return values | paths | {key: list(map(fix, _as_list(values[key]))) for key, fix in lists.items() if key in values}
