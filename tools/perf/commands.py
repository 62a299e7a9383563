"""Whole commands, start-up included."""

import subprocess
import sys
from itertools import count, product
from pathlib import Path

from clgen_bench.config.registry import STRATEGIES
from tests.reports.fabricated import fabricate
from tools.perf.timing import alternating, command


def sweep():
    folders = count()
    runs = (
        "--benchmark",
        "fmnist-2cls",
        "--strategy",
        "introgan",
        "--seed",
        "0,1",
        "--set",
        "iterations=200",
        "--set",
        "evaluations=1",  # once in 200 steps, as in the default run
        "--fid",
        "none",
    )
    one, two = alternating(
        *(lambda j=j: command("sweep", *runs, "--jobs", j, "--out", next(folders)) for j in (1, 2)), rounds=1
    )
    yield f"two runs take {one:.0f} s with one job and {two:.0f} s with two, {one / two:.2f}x"


def report():
    trials = product(list(STRATEGIES.installed())[:10], range(1, 6), range(10))
    for number, (strategy, order, seed) in enumerate(trials):
        path = Path("many", "few" if (order, seed) == (1, 0) else "", str(number))
        fid = ("resnet18-a", 30 + number % 11)
        fabricate(path, strategy, 70 + number % 17, order, seed, fid, classes="abcdefghij", evaluations=20)
    few, many = alternating(lambda: command("report", "many/few"), lambda: command("report", "many"), rounds=2)
    yield f"10 runs take {few:.1f} s and 500 take {many:.1f} s, {many / few:.1f}x"


def help_():
    ours, torch = alternating(
        lambda: command("--help"), lambda: subprocess.run([sys.executable, "-c", "import torch"]), 3
    )
    yield f"{ours:.2f} s against {torch:.2f} s for importing torch, {torch / ours:.1f}x"
