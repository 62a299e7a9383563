"""The time of a training step."""

import time
from itertools import product
from statistics import median

import torch
from avalanche.core import SupervisedPlugin

from clgen_bench import Benchmark, create_strategy, load_benchmark
from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.devices.hardware import has_bfloat16
from clgen_bench.learners.optimisation import LoggedValues
from clgen_bench.learners.stand_in import stand_in
from tests.strategies.naive import NAIVE
from tools.perf.timing import seconds

PRECISIONS = ["float32", "bfloat16"] if has_bfloat16(torch.device("cpu")) else ["float32"]


class Stopwatch(SupervisedPlugin):
    """Times each step and, between them, a naive step on the same batch."""

    def __init__(self, naive_class=None):
        super().__init__()
        self.naive_class, self.ours, self.theirs = naive_class, [], []

    def before_training_epoch(self, strategy, **kwargs):
        self.naive = self.naive_class and self.naive_class(strategy)
        self.start = time.perf_counter()

    def after_training_iteration(self, strategy, **kwargs):
        self.ours.append(time.perf_counter() - self.start)
        if self.naive:
            batch = strategy.mb_x.flatten().view(strategy.mb_x.shape), strategy.mb_y
            self.theirs.append(seconds(lambda: self.naive.step(batch, batch)))
        self.start = time.perf_counter()


def paper_and_naive(name, classes, steps, precision="float32"):
    """The median seconds of our `paper` step and of the naive one, on so many classes of Fashion-MNIST."""
    fashion = load_benchmark("fmnist-2cls", images_per_class=500)
    data = fashion.train_images(range(classes))
    split, names = Split(data.images.numpy(), data.labels.numpy()), tuple(fashion.classes[:classes])
    benchmark, watch = Benchmark(Dataset(names, split, split), [names]), Stopwatch(NAIVE[name])
    settings = {"iterations": steps, "precision": precision}
    strategy = create_strategy(name, benchmark, profile="paper", settings=settings, plugins=[watch], device="cpu")
    strategy.train(benchmark.train_stream[0])
    return median(watch.ours), median(watch.theirs)


def against_naive():
    for precision in PRECISIONS:
        for name in NAIVE:
            ours, theirs = paper_and_naive(name, 10, 15, precision)
            yield f"{name}, {precision}: {ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms naive, {theirs / ours:.2f}x"


def step_seconds(name, benchmark, profile="fast", **settings):
    watch, settings = Stopwatch(), {"iterations": 40} | settings
    strategy = create_strategy(name, benchmark, profile=profile, settings=settings, plugins=[watch], device="cpu")
    strategy.train(benchmark.train_stream[0])
    return median(watch.ours)


def against_classes():
    for name in ("introgan", "mergan-jtr", "er"):
        few, many = (step_seconds(name, stand_in((3, 32, 32), [classes], per_class=24)) for classes in (10, 100))
        yield f"{name}: {few * 1e3:.1f} ms at 10 classes, {many * 1e3:.1f} ms at 100, {many / few:.2f}x"


def plus_against_introgan():
    """At 6 classes, the middle of a run, since IntroGAN's step grows with them."""
    for shape, profile, precision in product(((1, 28, 28), (3, 32, 32)), ("fast", "paper"), PRECISIONS):
        benchmark, case = stand_in(shape, [6], per_class=100), f"{shape[1]} px, {profile}, {precision}"
        plus, plain = (
            step_seconds(name, benchmark, profile, precision=precision) for name in ("introgan-plus", "introgan")
        )
        yield f"{case}: {plus * 1e3:.1f} ms against {plain * 1e3:.1f} ms, {plus / plain:.2f} of it"


def logging():
    """Timed by itself, since it is far below the noise of a step."""
    logged, loss = LoggedValues(), torch.ones(1)
    each = seconds(lambda: [logged.add("loss", loss) for _ in range(10_000)]) / 10_000
    for name, losses in (("finetune", 1), ("introgan", 2)):
        step = step_seconds(name, load_benchmark("fmnist-2cls"))
        yield f"{name}: {losses * each * 1e6:.0f} us of a step of {step * 1e3:.1f} ms, {losses * each / step:.2%}"
