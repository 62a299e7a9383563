"""The commands about datasets."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clgen_bench.cli.options import Assignments, DataDir, NewFolder, Order, given_settings, path

app = typer.Typer(help="Get datasets, and look at them.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    dataset: Annotated[str, Argument(help="A dataset's or a benchmark's name.")], data_dir: DataDir = None
) -> None:
    """Download a dataset unless it is present, and verify it."""
    from clgen_bench.cli.listing import fetch_dataset

    fetch_dataset(dataset, data_dir)


@app.command()
def show(
    benchmark: Annotated[str, Argument(help="A benchmark's name, its YAML file, or a folder or file of data.")],
    out: Annotated[
        Path | None, Option(parser=path, metavar="FILE.png", help="By default a new <benchmark>-<n>.png.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Count the images by class and split, and draw a grid of them as the networks get them."""
    from clgen_bench.data import preview
    from clgen_bench.data.benchmarks import find_benchmark
    from clgen_bench.files import safe_name, unused_name
    from clgen_bench.reports.terminal import print_table

    definition = find_benchmark(benchmark)
    data = definition.load(data_dir)
    out = out or unused_name(safe_name(definition.name) + "-{}.png")
    preview.write_grid(data, out)
    print_table(*preview.counts(data), definition.name)
    print(*preview.facts(data), out, sep="\n")


@app.command()
def export(
    benchmark: Annotated[str, Argument(help="A benchmark's name, its YAML file, or a folder or file of data.")],
    out: NewFolder,
    order: Order = 1,
    assignments: Assignments = None,
    data_dir: DataDir = None,
) -> None:
    """Write the splits and the class orders for other code, whose results import can then read."""
    from clgen_bench.config.parsing import merge, validate
    from clgen_bench.config.protocol import Protocol
    from clgen_bench.data.benchmarks import find_benchmark
    from clgen_bench.data.exchange import export_data

    protocol = validate(Protocol, merge(given_settings(assignments)))
    export_data(find_benchmark(benchmark), order, protocol, data_dir, out)
    print(out)
