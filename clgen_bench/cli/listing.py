"""What is installed and which data is present, for `list` and `data fetch`."""

from pathlib import Path
from typing import Any

from clgen_bench.config.layers import usual_values
from clgen_bench.config.parsing import dotted_fields
from clgen_bench.config.protocol import Protocol
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.data import imagenet, tiny_imagenet
from clgen_bench.data.benchmarks import benchmark_files, find_benchmark
from clgen_bench.data.definition import Definition
from clgen_bench.data.published import PUBLISHED
from clgen_bench.errors import UserError, unknown
from clgen_bench.learners import catalogue
from clgen_bench.reports.terminal import print_table
from clgen_bench.runs.outline import released_outline
from clgen_bench.runs.plan import profile_of


def print_strategies() -> None:
    stock = [(catalogue.PREFIX + name, each.summary) for name, each in catalogue.STOCK.items()]
    refused = [(catalogue.PREFIX + name, f"Cannot run: {why}") for name, why in catalogue.REFUSED.items()]
    print_table(("strategy", ""), [STRATEGIES.summaries().items(), stock, refused])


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
    definition, method = find_benchmark(benchmark), released_outline(strategy)
    if not method:
        from clgen_bench.runs.methods import find_strategy

        method = find_strategy(strategy)
    profiles = ("fast", "paper", "smoke")
    columns = [usual_values(method.settings_type, method.profiles, profile_of(definition, name)) for name in profiles]
    columns = [{"extra_metrics": []} | column for column in columns]  # its default is never dumped
    rows = [
        (
            key,
            *("null" if (value := column.get(key, "(required)")) is None else str(value) for column in columns),
            meaning,
        )
        for key, meaning in (dotted_fields(method.settings_type) | dotted_fields(Protocol)).items()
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
    readers: dict[str, Any] = PUBLISHED | {"imagenet": imagenet, "tiny-imagenet": tiny_imagenet}
    if folder := readers[kind].locate(data_dir):
        return f"in {folder}"
    return f"missing. {imagenet.HOW_TO_GET}" if kind == "imagenet" else f"missing: clgen-bench data fetch {kind}"
