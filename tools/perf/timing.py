import subprocess
import sys
import time
from statistics import median


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def alternating(first, second, rounds):
    """The median seconds of each, taking turns so that both meet the same machine."""
    times = [(seconds(first), seconds(second)) for _ in range(rounds)]
    return tuple(map(median, zip(*times, strict=True)))


def command(*arguments):
    subprocess.run([sys.executable, "-m", "clgen_bench", *map(str, arguments)], check=True, capture_output=True)
