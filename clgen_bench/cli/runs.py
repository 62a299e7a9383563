"""The commands that make runs and use them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clgen_bench.cli.options import (
    Assignments,
    BackboneAgain,
    Benchmark,
    BenchmarkAgain,
    Config,
    DataDir,
    Device,
    Fid,
    GeneratorAgain,
    Log,
    Metric,
    NewFolder,
    Order,
    Profile,
    Restart,
    RunOut,
    RunPath,
    StrategyAgain,
    given_settings,
    path,
)


def run(
    benchmark: Benchmark,
    strategy: Annotated[str, Option(metavar="NAME|FILE.py:CLASS", help="A name, or a class in a file.")],
    profile: Profile = "fast",
    order: Order = 1,
    seed: int = 0,
    assignments: Assignments = None,
    config: Config = None,
    fid: Fid = None,
    metric: Metric = None,
    device: Device = "auto",
    data_dir: DataDir = None,
    out: RunOut = None,
    restart: Restart = False,
    log: Log = None,
) -> None:
    """Train and measure one strategy. Given again, it resumes."""
    from clgen_bench.cli.output import print_scores
    from clgen_bench.runs.earlier import earlier_record, reused
    from clgen_bench.runs.plan import Request, make_draft
    from clgen_bench.runs.progress import display, to_stderr
    from clgen_bench.store.folder import RunFolder

    settings = given_settings(assignments, config, fid, metric)
    draft = make_draft(Request(benchmark, strategy, profile, order, seed, settings, data_dir))
    folder = RunFolder(out or draft.default_folder())
    if (earlier := earlier_record(draft, folder, restart)) and earlier["status"] == "finished":
        reused(folder, to_stderr)
    else:
        from clgen_bench.runs.runner import execute

        with display() as show:
            execute(draft.completed(), folder, device, restart, log=log or (), show=show)
    print_scores(folder)


def sweep(
    file: Annotated[
        Path | None, Argument(parser=path, metavar="[FILE.yaml]", help="A sweep file, which flags override.")
    ] = None,
    benchmark: Annotated[str | None, Option(metavar="B[,B]")] = None,
    strategy: Annotated[str | None, Option(metavar="S[,S]")] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="fast (the default), paper or smoke.")] = None,
    order: Annotated[str | None, Option(metavar="K[,K]|all", help="By default 1.")] = None,
    seed: Annotated[str | None, Option(metavar="S[,S]", help="By default 0.")] = None,
    assignments: Assignments = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=V[,V]", help="Run each of these values; repeatable.")] = None,
    select: Annotated[str | None, Option(metavar="SCORE", help="Tune on validation, and test only the best.")] = None,
    config: Config = None,
    fid: Fid = None,
    metric: Metric = None,
    device: Device = "auto",
    data_dir: DataDir = None,
    jobs: Annotated[int | None, Option(help="Runs at a time; by default 1, or on Slurm all.")] = None,
    out: Annotated[
        Path | None, Option(parser=path, metavar="DIR", help="Where the runs go; by default results/runs.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit a job array; see the slurm.* settings.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and list the runs, and start none.")] = False,
    log: Log = None,
) -> None:
    """Run every combination of benchmarks, strategies, orders, seeds and settings, then report."""
    from clgen_bench.sweeps.grid import read_sweep
    from clgen_bench.sweeps.sweep import carry_out

    flags = {"benchmark": benchmark, "strategy": strategy, "profile": profile, "order": order, "seed": seed}
    paths = {"out": out, "data_dir": data_dir, "log": log or None, "select": select}
    carry_out(
        read_sweep(file, flags | paths, given_settings(assignments, config, fid, metric), vary or []),
        device,
        jobs,
        slurm,
        dry_run,
    )


def sample(
    run: RunPath,
    class_name: Annotated[str | None, Option("--class", metavar="NAME", help="By default all in turn.")] = None,
    count: Annotated[int, Option("-n", help="How many images.")] = 64,
    out: Annotated[
        Path | None,
        Option(parser=path, metavar="FILE.png|DIR", help="A grid, by default a new samples-<n>.png; or class folders."),
    ] = None,
    experience: Annotated[int | None, Option(help="Draw as after this experience; by default the last.")] = None,
    seed: int = 0,
    strategy: StrategyAgain = None,
    backbone: BackboneAgain = None,
    generator: GeneratorAgain = None,
    device: Device = "auto",
) -> None:
    """Draw images from a finished run."""
    from clgen_bench.files import unused_name
    from clgen_bench.runs.finished import FinishedRun
    from clgen_bench.runs.sampling import write_samples

    out = out or unused_name("samples-{}.png")
    write_samples(FinishedRun(run, strategy, device, backbone, generator), out, class_name, count, seed, experience)
    print(out)


def score(
    run: RunPath,
    fid: Fid = None,
    metric: Metric = None,
    assignments: Assignments = None,
    strategy: StrategyAgain = None,
    backbone: BackboneAgain = None,
    generator: GeneratorAgain = None,
    benchmark: BenchmarkAgain = None,
    device: Device = "auto",
    data_dir: DataDir = None,
) -> None:
    """Measure a finished run again: with all our scores of images, or your own. Earlier scores stay."""
    from clgen_bench.cli.output import print_added_scores
    from clgen_bench.runs.finished import FinishedRun
    from clgen_bench.runs.progress import display
    from clgen_bench.runs.scoring import score_again

    finished = FinishedRun(run, strategy, device, backbone, generator)
    with display() as show:
        scorer = score_again(finished, given_settings(assignments, fid=fid, metrics=metric), benchmark, data_dir, show)
    print_added_scores(finished.folder, scorer)


def export(
    run: RunPath,
    out: NewFolder,
    assignments: Assignments = None,
    strategy: StrategyAgain = None,
    backbone: BackboneAgain = None,
    generator: GeneratorAgain = None,
    benchmark: BenchmarkAgain = None,
    device: Device = "auto",
    data_dir: DataDir = None,
) -> None:
    """Write a finished run's class scores and images after each experience, in the form that import reads."""
    from clgen_bench.runs.exchange import export_run
    from clgen_bench.runs.finished import FinishedRun
    from clgen_bench.runs.progress import display

    with display() as show:
        export_run(
            FinishedRun(run, strategy, device, backbone, generator),
            out,
            given_settings(assignments),
            benchmark,
            data_dir,
            show,
        )
    print(out)


def import_(
    source: Annotated[
        Path, Argument(parser=path, metavar="DIR", help="With experience-<n>/scores.npy, samples/<class>/, or both.")
    ],
    benchmark: Benchmark,
    name: Annotated[str, Option(help="The name of its row in tables.")],
    profile: Profile = "fast",
    order: Order = 1,
    seed: int = 0,
    assignments: Assignments = None,
    fid: Fid = None,
    metric: Metric = None,
    device: Device = "auto",
    data_dir: DataDir = None,
    out: RunOut = None,
    restart: Restart = False,
) -> None:
    """Make a run from the class scores and images that other code wrote after each experience."""
    from clgen_bench.cli.output import print_scores
    from clgen_bench.runs.exchange import import_run
    from clgen_bench.runs.plan import Request
    from clgen_bench.runs.progress import display

    request = Request(
        benchmark, name, profile, order, seed, given_settings(assignments, fid=fid, metrics=metric), data_dir
    )
    with display() as show:
        folder = import_run(source, request, out, device, restart, show)
    print_scores(folder)
