"""A sweep's description, from a file and flags, and the runs that it stands for."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from clgen_bench.config.parsing import Model, flatten, merge, parse_yaml, read_yaml, validate
from clgen_bench.data.bare import is_data
from clgen_bench.data.benchmarks import benchmark_files, find_benchmark
from clgen_bench.errors import UserError
from clgen_bench.runs.plan import RUNS, Request
from clgen_bench.sweeps.cluster import SlurmSettings

T = TypeVar("T")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list) else [value]


Several = Annotated[list[T], BeforeValidator(_as_list), Field(min_length=1)]


Values = dict[str, Annotated[list[Any], Field(min_length=1)]]


class Contender(Model):
    """A strategy with settings of its own, which win over the sweep's."""

    name: str
    set: dict[str, Any] = {}
    vary: Values = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    def without(self, keys: Collection[str]) -> "Contender":
        kept = (
            {key: value for key, value in each.items() if key not in keys} for each in (flatten(self.set), self.vary)
        )
        return self.model_copy(update=dict(zip(("set", "vary"), kept, strict=True)))


class Sweep(Model):
    benchmark: Several[str]
    strategy: Several[Contender]
    profile: str = "fast"
    order: Several[int] | None = [1]
    """None for all of each benchmark's."""
    seed: Several[int] = [0]
    set: dict[str, Any] = {}
    vary: Values = {}
    select: str | None = None
    """A score. Each strategy's settings compete for it on the validation split, and the best run on the test split."""
    log: Annotated[list[str], BeforeValidator(_as_list)] = []
    out: Path = RUNS
    report: str = "report"
    """The folder in `out` that the report goes to."""
    data_dir: Path | None = None
    slurm: SlurmSettings = SlurmSettings()

    def requests(self) -> Iterator[Request]:
        for name in self.benchmark:
            definition = find_benchmark(name)
            for contender in self.strategy:
                own = flatten(contender.set)
                vary = {key: values for key, values in self.vary.items() if key not in own} | contender.vary
                for values, order, seed in product(
                    product(*vary.values()), self.order or definition.order_numbers, self.seed
                ):
                    settings = merge(self.set, own, dict(zip(vary, values, strict=True)))
                    yield Request(name, contender.name, self.profile, order, seed, settings, self.data_dir)

    def label(self, request: Request) -> str:
        """It tells the run from the sweep's others."""
        differing = {*self.vary, *(key for each in self.strategy for key in (*flatten(each.set), *each.vary))}
        settings = [f"{key}={value}" for key, value in flatten(request.settings).items() if key in differing]
        trial = f"order {request.order} seed {request.seed}"
        return " ".join([str(request.benchmark), str(request.strategy), trial, *settings])


def read_sweep(file: Path | None, flags: Mapping[str, Any], settings: Mapping[str, Any], vary: list[str]) -> Sweep:
    """Flags override the file. Paths in the file are relative to it."""
    values = {"report": f"report-{file.stem}"} | _anchored(read_yaml(file), file.parent) if file else {}
    given = {key: value for key, value in flags.items() if value is not None}
    given = _anchored(given, Path())
    if "strategy" in given:  # those that the file also has keep their own settings
        own = [each for each in values.get("strategy", []) if isinstance(each, dict)]
        named = ([each for each in own if each.get("name") == name] or [name] for name in given["strategy"])
        given["strategy"] = [each for entries in named for each in entries]
    values |= given
    if "order" in values and values["order"] is None:
        raise UserError(f"{file}: order has no value; give it numbers or all, or remove it")
    if values.get("order") in ("all", ["all"]):
        values["order"] = None
    sweep = validate(Sweep, values, str(file or "sweep"))

    flagged, varied = flatten(settings), {}
    for assignment in vary:
        key, _, text = assignment.partition("=")
        varied[key.strip()] = parse_yaml(f"[{text}]", f"--vary {assignment}")
    levels: list[Sweep | Contender] = [sweep, *sweep.strategy]
    in_file = (key for each in levels for key in each.vary.keys() & flatten(each.set).keys())
    if both := (varied.keys() & flagged.keys()) | set(in_file):
        raise UserError(f"{min(both)} is both set and varied; drop one of the two")
    contenders = [each.without({*flagged, *varied}) for each in sweep.strategy]
    varied = {key: values for key, values in sweep.vary.items() if key not in flagged} | varied
    settings = merge(sweep.set, settings)
    cluster = merge({"slurm": sweep.slurm.model_dump()}, {"slurm": settings.pop("slurm", {})})
    chosen = {"strategy": contenders, "set": settings, "vary": varied}
    return validate(Sweep, sweep.model_dump() | cluster | chosen, str(file or "sweep"))


def _anchored(values: dict[str, Any], base: Path) -> dict[str, Any]:
    """With absolute paths, since a worker may start elsewhere."""

    def absolute(path: object) -> str:
        return str((base / Path(str(path)).expanduser()).resolve())

    def benchmark(name: Any) -> Any:
        is_path = str(name).lower().endswith((".yaml", ".yml")) or is_data(Path(absolute(name)))
        return absolute(name) if name and is_path and name not in benchmark_files() else name

    def code(value: Any) -> Any:
        """Each `file.py:Name` of a strategy, a network or a metric, however deeply it lies."""
        if isinstance(value, dict):
            return {key: code(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(code, value))
        file, _, cls = str(value).rpartition(":")
        return f"{absolute(file)}:{cls}" if file.endswith(".py") else value

    paths = {key: absolute(values[key]) for key in ("out", "data_dir") if values.get(key)}
    lists = {"benchmark": benchmark, "strategy": code}
    paths |= {key: code(values[key]) for key in ("set", "vary") if key in values}
    return values | paths | {key: list(map(fix, _as_list(values[key]))) for key, fix in lists.items() if key in values}
