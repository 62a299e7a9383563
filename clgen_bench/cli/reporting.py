"""The command that compares runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clgen_bench.cli.options import path

_NAMES = "NAME[=NEW],..."


def report(
    folders: Annotated[
        list[Path], Argument(parser=path, metavar="DIR...", help="Runs, or folders with runs anywhere below.")
    ],
    out: Annotated[Path, Option(parser=path, metavar="DIR", help="Where the report goes.")] = Path("results/report"),
    baseline: Annotated[str | None, Option(metavar="ROW", help="Add the paired differences from this row.")] = None,
    reference: Annotated[bool, Option("--reference", help="Add the baselines that come with the package.")] = False,
    rows: Annotated[list[str] | None, Option(metavar=_NAMES, help="Choose, order and rename the rows.")] = None,
    columns: Annotated[list[str] | None, Option(metavar=_NAMES, help="The same for columns, such as ta_acc.")] = None,
    caption: Annotated[str | None, Option(metavar="TEXT", help="The table's caption.")] = None,
    label: Annotated[str | None, Option(metavar="KEY", help="The table's LaTeX label.")] = None,
    layout: Annotated[
        Path | None, Option(parser=path, metavar="FILE", help="A YAML file with any of these but --out.")
    ] = None,
) -> None:
    """Compare runs: tables, figures and a web page."""
    from clgen_bench.reports.writing import report

    report(
        *folders,
        out=out,
        baseline=baseline,
        reference=reference or None,
        rows=",".join(rows) if rows else None,
        columns=",".join(columns) if columns else None,
        caption=caption,
        label=label,
        layout=layout,
    )
