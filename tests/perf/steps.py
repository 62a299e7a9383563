"""The time of a training step."""

import time
from statistics import median

from avalanche.core import SupervisedPlugin

from clgen_bench import create_strategy, load_benchmark
from clgen_bench.training.stand_in import stand_in
from tests.perf.timing import seconds
from tests.strategies.naive import NAIVE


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


def against_naive():
    benchmark = load_benchmark("fmnist-2cls")
    ten_classes = stand_in(benchmark.shape, [10], per_class=100).train_stream[0]
    for name, naive_class in NAIVE.items():
        watch = Stopwatch(naive_class)
        strategy = create_strategy(
            name, benchmark, profile="paper", settings={"iterations": 9}, plugins=[watch], device="cpu"
        )
        strategy.train(ten_classes)
        ours, theirs = median(watch.ours), median(watch.theirs)
        times = f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms naive"
        yield f"{name}, {strategy.precision}: {times}, {theirs / ours:.2f}x"


def against_classes():
    for name in ("introgan", "mergan-jtr", "er"):
        times = []
        for classes in (10, 100):
            benchmark, watch = stand_in((3, 32, 32), [classes], per_class=24), Stopwatch()
            strategy = create_strategy(name, benchmark, settings={"iterations": 40}, plugins=[watch], device="cpu")
            strategy.train(benchmark.train_stream[0])
            times.append(median(watch.ours))
        few, many = times
        yield f"{name}: {few * 1e3:.1f} ms at 10 classes, {many * 1e3:.1f} ms at 100, {many / few:.2f}x"
