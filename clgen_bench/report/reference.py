"""The scores that install with the package: our own runs, and the IntroGAN paper's figures."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter

from clgen_bench.config.parsing import read_yaml
from clgen_bench.errors import UserError
from clgen_bench.report.comparison import Conditions
from clgen_bench.report.results import Run, find_runs


def reference_runs() -> list[Run]:
    folder = Path(str(files("clgen_reference")))
    published = TypeAdapter(dict[str, dict[str, float]]).validate_python(read_yaml(folder / "published.yaml"))
    runs, _ = find_runs(folder / benchmark for benchmark in published if (folder / benchmark).is_dir())
    return [
        replace(run, reference=True, published=published[run.config["benchmark"]].get(run.config["strategy"]))
        for run in runs
    ]


def matching_reference(runs: Sequence[Run]) -> list[Run]:
    """The reference runs that have the conditions and the class order of one of `runs`."""
    wanted, offered = {(Conditions.of(run), run.order) for run in runs}, reference_runs()
    if matching := [run for run in offered if (Conditions.of(run), run.order) in wanted]:
        return matching
    raise UserError(
        f"no reference run has the data, budget and class order of yours, which are {_covered(runs)}. "
        f"The reference has {_covered(offered)}. Use those, or run the baselines yourself and drop --reference"
    )


def _covered(runs: Sequence[Run]) -> str:
    orders: dict[Conditions, set[str]] = {}
    for run in runs:
        orders.setdefault(Conditions.of(run), set()).add(str(run.config["order"] or "of your own"))
    return " and ".join(
        f"{conditions.benchmark}, order {', '.join(sorted(numbers))} ({conditions.describe()})"
        for conditions, numbers in orders.items()
    )
