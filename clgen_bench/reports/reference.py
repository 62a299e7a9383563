"""The scores that install with the package: our own runs, and the IntroGAN paper's figures."""

from collections.abc import Container, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter

from clgen_bench.config.parsing import read_yaml
from clgen_bench.errors import UserError
from clgen_bench.reports.comparison import grouped
from clgen_bench.reports.conditions import Conditions, ScoredImages, on_built_in_benchmark
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.run import RELEASED, Run

_FOLDER = Path(str(files("clgen_reference")))


def reference_runs(benchmarks: Container[str] | None = None) -> list[Run]:
    """Each benchmark's are in a folder with its name. The studies, which change settings, are not offered."""
    folders = {file.parents[2] for file in _FOLDER.glob("*/*/*/run.json")} - {_FOLDER / "studies"}
    runs, _ = find_runs(sorted(folder for folder in folders if benchmarks is None or folder.name in benchmarks))
    return [replace(run, reference=True) for run in runs]


def with_published(runs: Sequence[Run]) -> list[Run]:
    """Beside any run but one of the paper's own recipe, the paper's figure would read as a reproduction."""
    published = _published()

    def figure(run: Run) -> float | None:
        unchanged = run.code == RELEASED and all(key.startswith("fid.") for key in run.record["changed"])
        if run.config["profile"] == "paper" and unchanged and on_built_in_benchmark(run):
            return published.get(run.config["benchmark"], {}).get(run.config["strategy"])
        return None

    return [replace(run, published=figure(run)) for run in runs]


def _published() -> dict[str, dict[str, float]]:
    return TypeAdapter(dict[str, dict[str, float]]).validate_python(read_yaml(_FOLDER / "published.yaml"))


def matching_reference(runs: Sequence[Run]) -> list[Run]:
    """The reference runs that have the conditions and the class order of one of `runs`."""
    wanted = {(Conditions.of(run), run.order) for run in runs}
    offered = reference_runs({run.config["benchmark"] for run in runs}) or reference_runs()
    if matching := [run for run in offered if (Conditions.of(run), run.order) in wanted]:
        return matching
    raise UserError(
        f"no reference run has the data, budget and class order of yours, which are {_covered(runs)}. "
        f"The reference has {_covered(offered)}. Use those, or run the baselines yourself and drop --reference"
    )


def _covered(runs: Sequence[Run]) -> str:
    def describe(conditions: Conditions, own: list[Run]) -> str:
        orders = ", ".join(sorted({str(run.config["order"] or "of your own") for run in own}))
        details = f"{conditions.describe(ScoredImages.of(own))}; data {conditions.data[:8]}"
        return f"{conditions.benchmark}, order {orders} ({details})"

    return " and ".join(describe(*group) for group in grouped(runs, Conditions.of).items())
