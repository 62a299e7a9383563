"""The commands that make runs and use them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clgen_bench.cli.options import (
    Assignments,
    Config,
    DataDir,
    Device,
    Fid,
    Restart,
    RunPath,
    StrategyAgain,
    given_settings,
)


def run(
    benchmark: Annotated[str, Option(metavar="NAME|FILE", help="A name, or a YAML file.")],
    strategy: Annotated[str, Option(metavar="NAME|FILE.py:CLASS", help="A name, or a class in a file.")],
    profile: Annotated[str, Option(metavar="NAME", help="fast, paper or smoke.")] = "fast",
    order: Annotated[int, Option(help="The number of a class order of the benchmark.")] = 1,
    seed: int = 0,
    assignments: Assignments = None,
    config: Config = None,
    fid: Fid = None,
    device: Device = "auto",
    data_dir: DataDir = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder; by default in results/runs.")] = None,
    restart: Restart = False,
) -> None:
    """Train and measure one strategy. Given again, it resumes."""
    from clgen_bench.report.terminal import print_scores
    from clgen_bench.runs.plan import Request, make_plan
    from clgen_bench.runs.progress import display
    from clgen_bench.store.folder import RunFolder

    plan = make_plan(
        Request(benchmark, strategy, profile, order, seed, given_settings(assignments, config, fid), data_dir)
    )
    from clgen_bench.runs.runner import execute

    with display() as show:
        folder = execute(plan, RunFolder(out or plan.default_folder()), device, restart, show=show)
    print_scores(folder)


def sweep(
    file: Annotated[Path | None, Argument(metavar="[FILE.yaml]", help="A sweep file, which flags override.")] = None,
    benchmark: Annotated[str | None, Option(metavar="B[,B]")] = None,
    strategy: Annotated[str | None, Option(metavar="S[,S]")] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="fast (the default), paper or smoke.")] = None,
    order: Annotated[str | None, Option(metavar="K[,K]|all", help="By default 1.")] = None,
    seed: Annotated[str | None, Option(metavar="S[,S]", help="By default 0.")] = None,
    assignments: Assignments = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=V[,V]", help="Run each of these values; repeatable.")] = None,
    config: Config = None,
    fid: Fid = None,
    device: Device = "auto",
    data_dir: DataDir = None,
    jobs: Annotated[int | None, Option(help="Runs at a time; by default 1, or on Slurm all.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the runs go; by default results/runs.")] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit a job array; see the slurm.* settings.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and list the runs, and start none.")] = False,
) -> None:
    """Run every combination of benchmarks, strategies, orders, seeds and settings, then report."""
    from clgen_bench.sweeps.grid import read_sweep
    from clgen_bench.sweeps.sweep import carry_out

    flags = {"benchmark": benchmark, "strategy": strategy, "profile": profile, "order": order, "seed": seed}
    paths = {"out": out, "data_dir": data_dir}
    carry_out(
        read_sweep(file, flags | paths, given_settings(assignments, config, fid), vary or []),
        device,
        jobs,
        slurm,
        dry_run,
    )


def sample(
    run: RunPath,
    class_name: Annotated[str | None, Option("--class", metavar="NAME", help="By default all in turn.")] = None,
    count: Annotated[int, Option("-n", help="How many images.")] = 64,
    out: Annotated[Path | None, Option(metavar="FILE.png", help="By default a new samples-<n>.png.")] = None,
    seed: int = 0,
    strategy: StrategyAgain = None,
    device: Device = "auto",
) -> None:
    """Draw a grid of images from a finished run."""
    from clgen_bench.files import unused_name
    from clgen_bench.runs.finished import FinishedRun

    out = out or unused_name("samples-{}.png")
    FinishedRun(run, strategy, device).sample(out, class_name, count, seed)
    print(out)


def score(
    run: RunPath,
    fid: Fid = None,
    assignments: Assignments = None,
    strategy: StrategyAgain = None,
    benchmark: Annotated[str | None, Option(metavar="FILE", help="The run's benchmark file, if it moved.")] = None,
    device: Device = "auto",
    data_dir: DataDir = None,
) -> None:
    """Measure a finished run again: FID, KID, precision, recall and the floor. Earlier scores stay."""
    from clgen_bench.report.terminal import print_image_scores
    from clgen_bench.runs.finished import FinishedRun
    from clgen_bench.runs.progress import display

    finished = FinishedRun(run, strategy, device)
    with display() as show:
        variant = finished.score(given_settings(assignments, fid=fid), benchmark, data_dir, show)
    print_image_scores(finished.folder, variant)
