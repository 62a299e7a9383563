import os
import subprocess
import sys
import time
from statistics import median


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def alternating(first, second, rounds, clock=seconds):
    """The median seconds of each, taking turns so that both meet the same machine."""
    times = [(clock(first), clock(second)) for _ in range(rounds)]
    return tuple(map(median, zip(*times, strict=True)))


def cpu_seconds(action):
    """Of this process and its children. Other work on the machine disturbs these much less."""
    start = sum(os.times()[:4])
    action()
    return sum(os.times()[:4]) - start


def command(*arguments, **options):
    line = [sys.executable, "-P", "-m", "clgen_bench", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True, **options)
