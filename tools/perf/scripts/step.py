"""Prints the CPU seconds of a step, for each few steps of a short `fast` run."""

import sys
import time

from avalanche.core import SupervisedPlugin

from clgen_bench import create_strategy, load_benchmark

WARM_UP = TURN = 10


class Stopwatch(SupervisedPlugin):
    def after_training_iteration(self, strategy, **kwargs):
        if (done := strategy.iteration + 1) % TURN == 0:
            if done > WARM_UP:
                print((time.process_time() - self.start) / TURN, flush=True)
                input()
            self.start = time.process_time()


name, source, precision, steps = sys.argv[1:]
input()
benchmark = load_benchmark(source, images_per_class=200)
settings = {"iterations": int(steps), "precision": precision}
strategy = create_strategy(name, benchmark, settings=settings, plugins=[Stopwatch()], device="cpu")
for experience in benchmark.train_stream:
    strategy.train(experience)
