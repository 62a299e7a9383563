"""A miniature of the default run on a machine that it must share. The times are wall seconds, so keep it idle."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from statistics import fmean

from tools.perf.versions import environments, start

STEPS = 30
_OWN_CHOICE = ("OMP_NUM_THREADS", "GOMP_SPINCOUNT")


@contextmanager
def workers():
    """Two for each version and choice of threads, warmed up. Each has a session of its own, as in a terminal."""
    with ExitStack() as stack:
        pairs = {}
        for version, single in zip(("baseline", "this version"), environments(), strict=True):
            usual = {key: value for key, value in single.items() if key not in _OWN_CHOICE}
            for threads, environment in (("by default", usual), ("on one thread", single)):
                pair = [stack.enter_context(start("threads.py", env=environment, start_new_session=True)) for _ in "ab"]
                pairs[version, threads] = pair
        for pair in pairs.values():
            timed(pair, steps=3)
        yield pairs


def timed(processes, steps=STEPS):
    for process in processes:
        print(steps, file=process.stdin, flush=True)
    return fmean(float(process.stdout.readline()) for process in processes)


@contextmanager
def busy_processes():
    """On half of the cores."""
    with ExitStack() as stack:
        for _ in range(os.cpu_count() // 2):
            process = subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
            stack.callback(stack.enter_context(process).kill)
        yield


LOADS = {"alone": (nullcontext, 1), "beside busy processes": (busy_processes, 1), "two at once": (nullcontext, 2)}


def compare(pairs):
    for load, (background, runs) in LOADS.items():
        with background():
            times = {kind: timed(pair[:runs]) for kind, pair in pairs.items()}
        for version in dict.fromkeys(version for version, _ in times):
            usual, single = times[version, "by default"], times[version, "on one thread"]
            yield f"{load}, {version}: {usual:.2f} s by default, {single:.2f} s on one thread, {usual / single:.2f}x"


def sharing():
    with workers() as pairs:
        yield from compare(pairs)
