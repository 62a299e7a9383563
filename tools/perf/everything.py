"""Every strategy and command on a small input and on a large one: colour, 100 classes."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from clgen_bench import run
from clgen_bench.config.registry import STRATEGIES
from tools.perf.timing import command, cpu_seconds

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
    """Through Python, after a run that warms it up."""
    write_benchmarks()
    folders = map(str, count())

    def timed(size, name):
        return cpu_seconds(lambda: run(f"{size}.yaml", name, settings=SETTINGS, device="cpu", out=next(folders)))

    timed("small", "finetune")
    for name in STRATEGIES.installed():
        yield f"{name}: " + ", ".join(f"{size} {timed(size, name):.1f} CPU s" for size in SIZES)


def commands():
    write_benchmarks()
    train = f"run --benchmark SIZE.yaml --strategy introgan --device cpu --out SIZE {' '.join(FLAGS)}"
    for line in (
        "list",
        "list settings introgan",
        "data fetch fashion-mnist",
        "new-strategy mine",
        "check introgan",
        "data show SIZE.yaml",
        "sweep --benchmark SIZE.yaml --strategy introgan,dgr --seed 0,1,2 --dry-run",
        train,
        train,  # on the finished folder
        "sample SIZE -n 100",
        "score SIZE --fid resnet18 --set fid.samples=10",
        "export SIZE --out SIZE-export --set fid.samples=10",
        "import SIZE-export --benchmark SIZE.yaml --name copy --fid none",
        "report SIZE",
    ):
        variants = dict.fromkeys(line.replace("SIZE", size) for size in SIZES)
        yield f"{line}: " + ", ".join(f"{cpu_seconds(partial(command, *each.split())):.1f} CPU s" for each in variants)
