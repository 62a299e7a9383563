"""The command line: arguments in, exit code out. Each command imports what it needs, so that --help is quick."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from clgen_bench.errors import Interrupted, RunFailed, UserError, unknown

app = typer.Typer(
    help="Benchmark methods that learn classes one group after another and must classify and draw them all.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Get datasets.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(data_app, name="data")

Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings, which --set overrides.")]
Fid = Annotated[str | None, Option(metavar="NAME", help="resnet18, inception, inception-tv, timm:NAME or none.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="A folder with the dataset's files.")]
Restart = Annotated[bool, Option("--restart", help="Delete the run that is in the folder, and start over.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A finished run's folder.")]
StrategyAgain = Annotated[str | None, Option(metavar="FILE.py:CLASS", help="The run's strategy, if not installed.")]


def _settings(assignments: list[str] | None, config: Path | None = None, fid: str | None = None) -> dict[str, Any]:
    from clgen_bench.parsing import merge, parse_assignments, read_yaml

    chosen = {"fid.extractor": fid} if fid else {}
    return merge(read_yaml(config) if config else {}, parse_assignments(assignments or []), chosen)


@app.command()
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
    from clgen_bench.runs.folder import RunFolder
    from clgen_bench.runs.plan import Request, make_plan
    from clgen_bench.runs.progress import display

    plan = make_plan(Request(benchmark, strategy, profile, order, seed, _settings(assignments, config, fid), data_dir))
    from clgen_bench.runs.runner import execute

    with display() as show:
        folder = execute(plan, RunFolder(out or plan.default_folder()), device, restart, show=show)
    print_scores(folder)


@app.command()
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
    from clgen_bench.runs.grid import read_sweep
    from clgen_bench.runs.sweep import carry_out

    flags = {"benchmark": benchmark, "strategy": strategy, "profile": profile, "order": order, "seed": seed}
    paths = {"out": out, "data_dir": data_dir}
    carry_out(
        read_sweep(file, flags | paths, _settings(assignments, config, fid), vary or []), device, jobs, slurm, dry_run
    )


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, or folders with runs anywhere below.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")] = Path("results/report"),
    baseline: Annotated[str | None, Option(metavar="ROW", help="Add the paired difference from this row.")] = None,
    reference: Annotated[bool, Option("--reference", help="Add the baselines that come with the package.")] = False,
) -> None:
    """Compare runs: tables, figures and a web page."""
    from clgen_bench.report.writing import write_report

    write_report(folders, out, baseline, reference)


@app.command()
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


@app.command()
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
        variant = finished.score(_settings(assignments, fid=fid), benchmark, data_dir, show)
    print_image_scores(finished.folder, variant)


@app.command("list")
def list_(
    what: Annotated[str | None, Argument(metavar="[strategies|benchmarks|settings]")] = None,
    strategy: Annotated[str | None, Argument(metavar="[STRATEGY]")] = None,
    benchmark: Annotated[str, Option(metavar="NAME|FILE", help="Whose profiles the settings show.")] = "fmnist-2cls",
    data_dir: DataDir = None,
) -> None:
    """List the strategies, the benchmarks, or a strategy's settings."""
    from clgen_bench import listing

    if what not in (None, "strategies", "benchmarks", "settings"):
        raise unknown("list", what, ("strategies", "benchmarks", "settings"))
    if what == "settings":
        listing.print_settings(strategy, benchmark)
    if what in (None, "strategies"):
        listing.print_strategies()
    if what in (None, "benchmarks"):
        listing.print_benchmarks(data_dir)


@data_app.command()
def fetch(
    dataset: Annotated[str, Argument(help="A dataset's or a benchmark's name.")], data_dir: DataDir = None
) -> None:
    """Download a dataset unless it is present, and verify it."""
    from clgen_bench.listing import fetch_dataset

    fetch_dataset(dataset, data_dir)


@app.command("new-strategy")
def new_strategy(
    name: str, generative: Annotated[bool, Option("--generative", help="Start from one that draws.")] = False
) -> None:
    """Write a working strategy file to start from."""
    from clgen_bench.authoring.scaffold import write_strategy

    reference = write_strategy(name, generative)
    print(f"Wrote {reference.partition(':')[0]}. Next:\n  clgen-bench check {reference}")
    print(f"  clgen-bench run --benchmark fmnist-2cls --strategy {reference}")


@app.command()
def check(
    strategy: Annotated[str, Argument(metavar="NAME|FILE.py:CLASS")],
    image_size: Annotated[int, Option(help="28 (grey), 32 or 64 (colour).")] = 28,
    assignments: Assignments = None,
) -> None:
    """Try a strategy in seconds, and explain what is wrong with it."""
    from clgen_bench.authoring.check import print_check

    print_check(strategy, image_size, _settings(assignments))


def main(arguments: list[str] | None = None) -> None:
    logging.getLogger("clgen_bench").setLevel(logging.INFO)
    logging.getLogger("clgen_bench").handlers = [logging.StreamHandler()]
    command = typer.main.get_command(app)
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with command.make_context("clgen-bench", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        sys.exit(done.exit_code)
    except typer.TyperException as error:
        _leave(2, f"error: {error.format_message()}")
    except UserError as error:
        _leave(2, f"error: {error}")
    except (RunFailed, OSError) as error:
        _leave(1, f"error: {error}")
    except KeyboardInterrupt as error:
        number = error.signal_number if isinstance(error, Interrupted) else 2
        _leave(128 + number, "stopped; give the same command again to go on")


def _leave(code: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
