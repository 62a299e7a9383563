"""Every strategy and command on a small input and on a large one: colour, 100 classes."""

from itertools import count
from pathlib import Path

import numpy as np

from clgen_bench import run
from clgen_bench.config.registry import STRATEGIES
from tools.perf.timing import command, seconds

SIZES = {"small": (10, 2, (28, 28, 1)), "large": (100, 50, (32, 32, 3))}
SETTINGS = {"iterations": 10, "evaluations": 1, "fid.extractor": "none"}
FLAGS = [f"--set={key}={value}" for key, value in SETTINGS.items()]


def write_benchmark(classes, shape, step, name=None):
    """Of 30 random images a class."""
    name = name or f"{classes}-classes"
    images = np.random.default_rng(0).integers(256, size=(classes * 30, *shape), dtype=np.uint8)
    np.savez(f"{name}.npz", x_train=images, y_train=np.arange(len(images)) % classes)
    text = f"dataset: {{kind: npz, path: {name}.npz}}\nimage_size: {shape[0]}\nclasses_per_experience: {step}"
    Path(f"{name}.yaml").write_text(text)
    return f"{name}.yaml"


def write_benchmarks():
    for name, (classes, step, shape) in SIZES.items():
        write_benchmark(classes, shape, step, name)


def strategies():
    write_benchmarks()
    folders = map(str, count())

    def both_ways(size, name):
        python = seconds(lambda: run(f"{size}.yaml", name, settings=SETTINGS, out=next(folders)))
        shell = seconds(lambda: command("run", "--benchmark", f"{size}.yaml", "--strategy", name, *FLAGS))
        return f"{size} {python:.1f} s in Python, {shell:.1f} s as a command"

    for name in STRATEGIES.installed():
        yield f"{name}: " + "; ".join(both_ways(size, name) for size in SIZES)


def commands():
    write_benchmarks()
    for size in SIZES:
        run(f"{size}.yaml", "introgan", settings=SETTINGS, out=size)
    for line in (
        "list",
        "list settings introgan",
        "data fetch fashion-mnist",
        "new-strategy mine",
        "check introgan",
        *(f"run --benchmark {size}.yaml --strategy introgan --out {size} {' '.join(FLAGS)}" for size in SIZES),
        *(f"sweep --benchmark {size}.yaml --strategy introgan,dgr --seed 0,1,2 --dry-run" for size in SIZES),
        *(f"sample {size} -n 100" for size in SIZES),
        *(f"score {size} --fid resnet18 --set fid.samples=10" for size in SIZES),
        *(f"report {size}" for size in SIZES),
    ):
        yield f"{line}: {seconds(lambda line=line: command(*line.split())):.1f} s"
