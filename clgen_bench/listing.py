"""What is installed and which data is present, for `list` and `data fetch`."""

from pathlib import Path

from clgen_bench.config.parsing import dotted_fields, flatten
from clgen_bench.config.settings import Protocol, resolve
from clgen_bench.data import imagenet
from clgen_bench.data.definition import Definition
from clgen_bench.data.published import PUBLISHED
from clgen_bench.errors import UserError, unknown
from clgen_bench.registry import benchmark_files, find_benchmark, find_strategy, strategy_entry_points, strategy_summary
from clgen_bench.report.terminal import print_table
from clgen_bench.runs.plan import strategy_defaults


def print_strategies() -> None:
    rows = [(name, strategy_summary(point)) for name, point in strategy_entry_points().items()]
    print_table(("strategy", ""), [rows])


def print_benchmarks(data_dir: Path | None) -> None:
    rows = []
    for definition in map(find_benchmark, benchmark_files()):
        size, step = definition.image_size, definition.classes_per_experience
        assert isinstance(step, int)
        experiences = f"{len(definition.orders[0]) // step} x {step} classes"
        orders = str(len(definition.orders))
        rows.append((definition.name, f"{size}x{size}", experiences, orders, _presence(definition, data_dir)))
    print_table(("benchmark", "images", "experiences", "orders", "data"), [rows])


def print_settings(strategy: str | None, benchmark: str) -> None:
    if strategy is None:
        raise UserError("name the strategy, as in 'clgen-bench list settings introgan'")
    definition, cls = find_benchmark(benchmark), find_strategy(strategy).cls
    profiles, columns = ("fast", "paper", "smoke"), []
    for profile in profiles:
        own = strategy_defaults(cls, profile, definition.image_size, definition.name)
        models = resolve(cls.Settings, definition.profile(profile), own)
        columns.append(
            {key: value for model in models for key, value in flatten(model.model_dump(mode="json")).items()}
        )
    rows = [
        (key, *("null" if column[key] is None else str(column[key]) for column in columns), meaning)
        for key, meaning in (dotted_fields(cls.Settings) | dotted_fields(Protocol)).items()
        if all(key in column for column in columns)
    ]
    print_table(("setting", *profiles, "meaning"), [rows], f"{strategy} on {definition.name}")


def fetch_dataset(name: str, data_dir: Path | None) -> None:
    definitions = list(map(find_benchmark, benchmark_files()))
    choices = {str(each.dataset.kind): each for each in definitions} | {each.name: each for each in definitions}
    if name not in choices:
        raise unknown("dataset", name, choices)
    data = choices[name].load(data_dir)
    counts = f"{len(data.train.labels):,} training and {len(data.test.labels):,} test images"
    print(f"{name}: {counts} of {len(data.classes)} classes, {_presence(choices[name], data_dir)}")


def _presence(definition: Definition, data_dir: Path | None) -> str:
    kind = definition.dataset.kind
    if folder := imagenet.locate(data_dir) if kind == "imagenet" else PUBLISHED[kind].locate(data_dir):
        return f"in {folder}"
    return f"missing. {imagenet.HOW_TO_GET}" if kind == "imagenet" else f"missing: clgen-bench data fetch {kind}"
