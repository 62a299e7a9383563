"""The time of a step on a CUDA GPU, with and without a graph and deterministic kernels."""

import os
import time
from unittest.mock import patch

import torch

from clgen_bench import create_strategy
from clgen_bench.checkpoints.graph import Observer
from clgen_bench.learners.stand_in import stand_in

WARM_UP, TIMED = 10, 100
CASES = [
    ("introgan", "paper", (1, 28, 28)),
    ("mergan-jtr", "paper", (1, 28, 28)),
    ("dgr", "paper", (1, 28, 28)),
    ("introgan", "fast", (1, 28, 28)),
    ("introgan-plus", "fast", (3, 32, 32)),
]
VARIANTS = {
    "plain": {"CLGEN_BENCH_GRAPHS": "0"},
    "graph": {},
    "graph, not repeatable": {"CLGEN_BENCH_REPEATABLE": "0"},
}


class Stopwatch(Observer):
    def after_training_iteration(self, strategy, **kwargs):
        if strategy.iteration == WARM_UP - 1:
            torch.cuda.synchronize()
            self.start = time.perf_counter()

    def after_training_epoch(self, strategy, **kwargs):
        torch.cuda.synchronize()
        self.seconds = (time.perf_counter() - self.start) / TIMED


def step_seconds(name, profile, shape, variables):
    benchmark, watch, settings = stand_in(shape, [10], per_class=100), Stopwatch(), {"iterations": WARM_UP + TIMED}
    with patch.dict(os.environ, variables):
        strategy = create_strategy(name, benchmark, profile=profile, settings=settings, plugins=[watch], device="cuda")
        strategy.train(benchmark.train_stream[0])
    return watch.seconds


def steps():
    """At ten classes."""
    if not torch.cuda.is_available():
        yield "there is no CUDA GPU here"
        return
    yield torch.cuda.get_device_name()
    for name, profile, shape in CASES:
        times = {variant: step_seconds(name, profile, shape, variables) for variant, variables in VARIANTS.items()}
        listed = "; ".join(f"{variant} {seconds * 1e3:.2f} ms" for variant, seconds in times.items())
        yield f"{name}, {profile}, {shape[1]} px: {listed}; {times['plain'] / times['graph']:.1f}x"
