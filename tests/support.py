"""Small data and shortcuts that the tests share."""

import os
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

import clgen_bench
from clgen_bench.devices.simulation import simulated_gpu

ROOT = Path(__file__).parent.parent
NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"]


def coded_images(labels, size=28, channels=1, seed=0):
    """Noise in which class c is told by a grey level of 24 c."""
    noise = np.random.default_rng(seed).integers(16, size=(len(labels), channels, size, size))
    return (noise + 24 * np.asarray(labels)[:, None, None, None]).astype(np.uint8)


def class_of(images):
    return (images.float().mean((1, 2, 3)) / 24).floor().long()


def coded_pair(counts, seed=0, **shape):
    labels = np.arange(len(counts)).repeat(counts)
    return coded_images(labels, seed=seed, **shape), np.array(NAMES)[labels]


def coded_definition(classes=6, train=24, test=8, step=2, size=28, channels=1):
    pairs = [
        coded_pair(np.broadcast_to(n, classes), seed, size=size, channels=channels)
        for seed, n in enumerate((train, test))
    ]
    return clgen_bench.define_benchmark("coded", *pairs, image_size=size, classes_per_experience=step)


def coded_benchmark(class_order=None, **options):
    return clgen_bench.load_benchmark(coded_definition(**options), class_order=class_order)


def write_benchmark(folder, name="tiny"):
    (x_train, y_train), (x_test, y_test) = coded_pair([24] * 6), coded_pair([8] * 6, seed=1)
    np.savez(folder / "tiny.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    (folder / "tiny.yaml").write_text(
        f"name: {name}\ndataset: {{kind: npz, path: tiny.npz}}\nimage_size: 28\nclasses_per_experience: 2\n"
        "orders: [[0, 1, 2, 3, 4, 5], [fox, bee, eel, ant, dog, cat]]\n"
    )
    return folder / "tiny.yaml"


def smoke(strategy, benchmark, seed=0, plugins=(), evaluator=None, **settings):
    return clgen_bench.create_strategy(
        strategy,
        benchmark,
        profile="smoke",
        seed=seed,
        device="cpu",
        plugins=plugins,
        evaluator=evaluator,
        settings={"precision": "float32"} | settings,
    )


def trained(strategy, benchmark, experiences=None, **options):
    learner = smoke(strategy, benchmark, **options)
    for experience in benchmark.train_stream[:experiences]:
        learner.train(experience)
    return learner


@contextmanager
def on_device(kind):
    with nullcontext() if getattr(torch, kind).is_available() else simulated_gpu(kind):
        yield kind


def weights_of(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def same_tensors(first, second):
    return first.keys() == second.keys() and all(
        torch.equal(first[n].nan_to_num(), second[n].nan_to_num()) for n in first
    )


def assert_same_run(first, second):
    first, second = Path(first), Path(second)
    assert (first / "metrics.csv").read_text() == (second / "metrics.csv").read_text()
    models = sorted(first.glob("models/*"))
    assert models
    for model in models:
        assert same_tensors(*(safetensors.torch.load_file(run / "models" / model.name) for run in (first, second)))
    for grid in first.glob("samples/*"):
        assert grid.read_bytes() == (second / "samples" / grid.name).read_bytes()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class Trap:
    """Unpickling it makes a folder, which shows that a file ran code."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)
