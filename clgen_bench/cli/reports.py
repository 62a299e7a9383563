"""The command that compares runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, or folders with runs anywhere below.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("results/report"),
    baseline: Annotated[str | None, Option(metavar="ROW", help="Add the paired difference from this row.")] = None,
    reference: Annotated[bool, Option("--reference", help="Add the baselines that come with the package.")] = False,
) -> None:
    """Compare runs: tables, figures and a web page."""
    from clgen_bench.report.writing import write_report

    write_report(folders, out, baseline, reference)
