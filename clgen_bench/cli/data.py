"""The commands about datasets."""

from typing import Annotated

import typer
from typer import Argument

from clgen_bench.cli.options import DataDir

app = typer.Typer(help="Get datasets.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def fetch(
    dataset: Annotated[str, Argument(help="A dataset's or a benchmark's name.")], data_dir: DataDir = None
) -> None:
    """Download a dataset unless it is present, and verify it."""
    from clgen_bench.listing import fetch_dataset

    fetch_dataset(dataset, data_dir)
