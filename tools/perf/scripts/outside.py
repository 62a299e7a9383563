"""Prints the CPU seconds so far at each measurement of the default run, which has 20 steps an experience."""

import time

input()

from avalanche.logging import BaseLogger  # noqa: E402

from clgen_bench import run  # noqa: E402


class Stopwatch(BaseLogger):
    def log_metrics(self, metric_values):
        if metric_values:
            print(time.process_time(), flush=True)
            input()


# 20 steps still take the run's 20 measurements. In float32, both versions train the same but for rounding.
settings = {"iterations": 20, "precision": "float32"}
folder = run("fmnist-2cls", "introgan", settings=settings, device="cpu", loggers=[Stopwatch()], out=f"{time.time_ns()}")
print(time.process_time(), *(folder.summary[name] for name in ("ta_acc", "ta_fid")))
