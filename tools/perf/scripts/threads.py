"""For each line of input, prints the seconds of a miniature of the default run."""

import sys
import time

from clgen_bench import Evaluation, FidSettings, create_strategy, load_benchmark

benchmark = load_benchmark("fmnist-2cls", class_order=[0, 1], images_per_class=1000)
for line in sys.stdin:
    evaluation = Evaluation(benchmark, fid=FidSettings(samples=100), evaluations=1)
    settings = {"iterations": int(line)}
    strategy = create_strategy("introgan", benchmark, settings=settings, evaluator=evaluation, device="cpu")
    start = time.perf_counter()
    strategy.train(benchmark.train_stream[0])
    print(time.perf_counter() - start, flush=True)
