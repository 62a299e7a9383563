"""The commands that list what there is, and start and try a strategy."""

from typing import Annotated

from typer import Argument, Option

from clgen_bench.cli.options import Assignments, DataDir, Device, given_settings
from clgen_bench.errors import unknown


def list_(
    what: Annotated[str | None, Argument(metavar="[strategies|benchmarks|settings]")] = None,
    strategy: Annotated[str | None, Argument(metavar="[STRATEGY]")] = None,
    benchmark: Annotated[str, Option(metavar="NAME|FILE", help="Whose profiles the settings show.")] = "fmnist-2cls",
    data_dir: DataDir = None,
) -> None:
    """List the strategies, the benchmarks, or a strategy's settings."""
    from clgen_bench.cli import listing

    if what not in (None, "strategies", "benchmarks", "settings"):
        raise unknown("list", what, ("strategies", "benchmarks", "settings"))
    if what == "settings":
        listing.print_settings(strategy, benchmark)
    if what in (None, "strategies"):
        listing.print_strategies()
    if what in (None, "benchmarks"):
        listing.print_benchmarks(data_dir)


def new_strategy(
    name: str, generative: Annotated[bool, Option("--generative", help="Start from one that draws.")] = False
) -> None:
    """Write a working strategy file to start from."""
    from clgen_bench.authoring.scaffold import write_strategy

    reference = write_strategy(name, generative)
    print(f"Wrote {reference.partition(':')[0]}. Next:\n  clgen-bench check {reference}")
    print(f"  clgen-bench run --benchmark fmnist-2cls --strategy {reference}")


def check(
    strategy: Annotated[str, Argument(metavar="NAME|FILE.py:CLASS")],
    image_size: Annotated[int, Option(help="From 8 to 256. Images of 28 are grey, and others in colour.")] = 28,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Try a strategy in seconds, and explain what is wrong with it."""
    from clgen_bench.authoring.check import print_check

    print_check(strategy, image_size, given_settings(assignments), device)
