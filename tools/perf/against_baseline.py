"""This version against an earlier one. The times are CPU seconds on one thread, and the two take turns."""

from functools import partial
from statistics import fmean

from tools.perf.everything import write_benchmark
from tools.perf.steps import PRECISIONS
from tools.perf.timing import alternating, command, cpu_seconds
from tools.perf.versions import environments, taking_turns


def step(steps=100):
    """Over all five experiences, since the step grows with the classes."""
    for precision in PRECISIONS:
        turns = taking_turns("step.py", "introgan", "fmnist-2cls", precision, steps)
        old, new = (1e3 * fmean(map(float, lines)) for lines in turns)
        yield f"{precision}: {new:.1f} ms against {old:.1f} ms, {old / new:.2f}x"


def outside_steps():
    """From an empty cache. Imports and replay count, and so do 100 steps."""
    (old, *old_scores), (new, *new_scores) = (map(float, lines[-1].split()) for lines in taking_turns("outside.py"))
    yield f"{new:.0f} s against {old:.0f} s, {1 - new / old:.0%} less"
    for name, ours, theirs in zip(("ta_acc", "ta_fid"), new_scores, old_scores, strict=True):
        yield f"{name} is {ours:.4f} against {theirs:.4f}"


def start_up():
    both = environments()
    run = "run --benchmark fmnist-2cls --strategy introgan --profile smoke --out finished"
    sweep = "sweep --benchmark fmnist-2cls --strategy introgan,dgr --seed 0,1,2 --dry-run"
    for each in both:  # this also compiles their files
        command(*run.split(), env=each, cwd=each["PYTHONPATH"])
    for line in (run, sweep, "list settings introgan"):
        commands = (partial(command, *line.split(), env=each, cwd=each["PYTHONPATH"]) for each in both)
        old, new = alternating(*commands, rounds=1, clock=cpu_seconds)
        yield f"{line}: {new:.2f} s against {old:.2f} s, {old / new:.1f}x"


def many_classes():
    """`introgan-plus` on colour images, in two experiences of 10 steps. The first run only warms up."""
    files = [write_benchmark(classes, (32, 32, 3), step=classes // 2) for classes in (2, 100, 200)]
    for profile, benchmarks in (("fast", files[:2]), ("smoke", files)):
        turns = (map(float, lines[1:]) for lines in taking_turns("plus.py", profile, *benchmarks))
        for name, old, new in zip(benchmarks[1:], *turns, strict=True):
            yield f"{profile}, {name}: {new:.1f} s against {old:.1f} s, {old / new:.1f}x"
