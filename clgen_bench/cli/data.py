"""The commands about datasets."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from clgen_bench.cli.options import DataDir

app = typer.Typer(help="Get datasets, and look at them.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    dataset: Annotated[str, Argument(help="A dataset's or a benchmark's name.")], data_dir: DataDir = None
) -> None:
    """Download a dataset unless it is present, and verify it."""
    from clgen_bench.listing import fetch_dataset

    fetch_dataset(dataset, data_dir)


@app.command()
def show(
    benchmark: Annotated[str, Argument(help="A benchmark's name or YAML file.")],
    out: Annotated[Path | None, Option(metavar="FILE.png", help="By default a new <benchmark>-<n>.png.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Count the images by class and split, and draw a grid of them as the networks get them."""
    from clgen_bench.data import preview
    from clgen_bench.files import safe_name, unused_name
    from clgen_bench.registry import find_benchmark
    from clgen_bench.report.terminal import print_table

    definition = find_benchmark(benchmark)
    data = definition.load(data_dir)
    out = out or unused_name(safe_name(definition.name) + "-{}.png")
    preview.write_grid(data, out)
    print_table(*preview.counts(data), definition.name)
    print(*preview.facts(data), out, sep="\n")
