"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def path(typed: str) -> Path:
    """A shell leaves the tilde in --out=~/runs as it is."""
    return Path(typed).expanduser()


Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]
Config = Annotated[
    Path | None, Option(parser=path, metavar="FILE", help="A YAML file of settings, which --set overrides.")
]
Fid = Annotated[
    str | None, Option(metavar="NAME", help="resnet18, inception, inception-tv, timm:NAME, dinov2 or none.")
]
Metric = Annotated[list[str] | None, Option(metavar="NAME|FILE.py:CLASS", help="Also measure this; repeatable.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
DataDir = Annotated[Path | None, Option(parser=path, metavar="DIR", help="A folder with the dataset's files.")]
Restart = Annotated[bool, Option("--restart", help="Delete the run that is in the folder, and start over.")]
RunPath = Annotated[Path, Argument(parser=path, metavar="RUN", help="A finished run's folder.")]
StrategyAgain = Annotated[str | None, Option(metavar="FILE.py:CLASS", help="The run's strategy, if not installed.")]
BackboneAgain = Annotated[str | None, Option(metavar="FILE.py:CLASS", help="The run's backbone, if not installed.")]
GeneratorAgain = Annotated[str | None, Option(metavar="FILE.py:CLASS", help="The run's generator, if not installed.")]
Log = Annotated[list[str] | None, Option(metavar="NAME", help="Also log to tensorboard or wandb; repeatable.")]
BenchmarkAgain = Annotated[str | None, Option(metavar="FILE", help="The run's benchmark file, if it moved.")]
Benchmark = Annotated[str, Option(metavar="NAME|PATH", help="A name, a YAML file, or a folder or file of data.")]
Profile = Annotated[str, Option(metavar="NAME", help="fast, paper or smoke.")]
Order = Annotated[int, Option(help="The number of a class order of the benchmark.")]
RunOut = Annotated[
    Path | None, Option(parser=path, metavar="DIR", help="The run's folder; by default in results/runs.")
]
NewFolder = Annotated[Path, Option(parser=path, metavar="DIR", help="A new or empty folder.")]


def given_settings(
    assignments: list[str] | None, config: Path | None = None, fid: str | None = None, metrics: list[str] | None = None
) -> dict[str, Any]:
    from clgen_bench.config.parsing import merge, parse_assignments, read_yaml

    chosen = {key: value for key, value in {"fid.extractor": fid, "extra_metrics": metrics}.items() if value}
    return merge(read_yaml(config) if config else {}, parse_assignments(assignments or []), chosen)
