"""Finds the finished runs below folders, and says why any other is left out."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from clgen_bench.errors import UserError
from clgen_bench.reports.run import Run
from clgen_bench.store.folder import RunFolder

LeftOut = dict[Path, str]
"""Why each run that is not used is not."""


def find_runs(folders: Iterable[str | Path]) -> tuple[list[Run], LeftOut]:
    runs: list[Run] = []
    left_out: LeftOut = {}
    visited: set[Path] = set()
    for top in map(Path, folders):
        if not top.is_dir():
            raise UserError(f"there is no folder {top}")
        for folder in _run_folders(top, visited, left_out):
            try:
                runs.append(Run.read(folder))
            except (UserError, OSError) as error:
                left_out[folder.path] = str(error)
            except (KeyError, TypeError, IndexError, AttributeError) as error:
                left_out[folder.path] = f"its files are incomplete ({type(error).__name__}: {error})"
    return _with_older_runs_joined(runs), left_out


def _run_folders(top: Path, visited: set[Path], left_out: LeftOut) -> Iterator[RunFolder]:
    def unreadable(error: OSError) -> None:
        left_out[Path(error.filename)] = f"it cannot be read ({error.strerror})"

    for name, below, files in os.walk(top, onerror=unreadable, followlinks=True):
        folder = Path(name)
        real = folder.resolve()
        # A link to a folder above would bring in runs that nobody asked for.
        if real in visited or (folder != top and folder.parent.resolve().is_relative_to(real)):
            below.clear()
            continue
        visited.add(real)
        below.sort()
        if "run.json" in files:
            yield RunFolder(folder)
        else:
            left_out |= {folder / file: "it is a link to nothing" for file in files if not (folder / file).exists()}


def _with_older_runs_joined(runs: list[Run]) -> list[Run]:
    """A format-1 run knows only its file. It has the code of the newer runs that are that file alone, if they agree."""
    codes = defaultdict(set)
    for run in runs:
        code = run.record["code"]
        if code["file"] and code["listing"] is not None and not code["unknown"]:
            codes[run.config["strategy"], code["file"]].add(run.code)

    def joined(run: Run) -> Run:
        code = run.record["code"]
        newer = codes[run.config["strategy"], code["file"]]
        older = code["listing"] is None and not code["unknown"]
        return replace(run, code=min(newer)) if older and len(newer) == 1 else run

    return list(map(joined, runs))
