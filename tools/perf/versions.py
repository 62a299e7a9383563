"""This version of the package beside an earlier one: the commit in BASELINE."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from clgen_bench.files import cache_path

BASELINE = os.environ.get("BASELINE", "f497c87")
ROOT = Path(__file__).parents[2]
_PACKAGES = {
    "clgen_bench": "clgen_bench",
    "clgen_strategies": "strategies",
    "clgen_benchmarks": "benchmarks",
    "clgen_reference": "results/reference",
}


def environments():
    """In which Python imports the baseline, and this version. Each has one thread and a cache of its own."""
    old = Path("baseline").resolve()
    if not old.exists():
        old.mkdir()
        archive = subprocess.run(["git", "archive", BASELINE], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x"], cwd=old, input=archive, check=True)
    return _environment(old, Path("old").resolve()), _environment(ROOT, Path("new").resolve())


def _environment(source, folder):
    if not folder.exists():
        folder.mkdir()
        for package, path in _PACKAGES.items():
            (folder / package).symlink_to(source / path)
        (folder / "cache").mkdir()
        if (datasets := cache_path("datasets")).is_dir():
            (folder / "cache/datasets").symlink_to(datasets)
    own = {"PYTHONPATH": str(folder), "CLGEN_BENCH_CACHE": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | own | {"OMP_NUM_THREADS": "1"}


def start(script, *arguments, **options):
    """A file of scripts/, which both versions can run, with pipes to talk to it."""
    command = [sys.executable, "-P", Path(__file__).parent / "scripts" / script, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def taking_turns(script, *arguments):
    """The lines that a script prints under each version.

    After each line, it waits for input. So only one runs at a time, and both meet the same machine.
    """
    with ExitStack() as stack:
        lines = {stack.enter_context(start(script, *arguments, env=each)): [] for each in environments()}
        while alive := [process for process in lines if process.poll() is None]:
            for process in alive:
                print(file=process.stdin, flush=True)
                if line := process.stdout.readline():
                    lines[process].append(line.strip())
                elif process.wait():
                    raise subprocess.CalledProcessError(process.returncode, process.args)
    return list(lines.values())
