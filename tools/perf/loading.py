"""How loading a user's data grows with its size. Each load has a process of its own, for its peak memory."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (60_000, 600_000)
LOAD = """
import sys, time, psutil
from clgen_bench import load_benchmark
start, before = time.perf_counter(), psutil.Process().memory_info().rss
load_benchmark(sys.argv[1])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, (1024 * peak - before) / 2**20)
"""


def measure(kind, write):
    for count in COUNTS:
        path = write(count)
        Path("mine.yaml").write_text(
            f"dataset: {{kind: {kind}, path: {path}}}\nimage_size: 32\nclasses_per_experience: 10"
        )
        for state in ("first", "cached"):
            environment = os.environ | {"CLGEN_BENCH_CACHE": "cache"}
            output = subprocess.check_output([sys.executable, "-c", LOAD, "mine.yaml"], env=environment)
            seconds, memory = map(float, output.split())
            yield f"{count:,} images ({count * 3072 / 2**20:.0f} MiB), {state}: {seconds:.1f} s, {memory:.0f} MiB"


def folder():
    def write(count):
        random = np.random.default_rng(0)
        for label in range(100):
            Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
                content := io.BytesIO(), "JPEG"
            )
            (target := Path(f"images-{count}/{label}")).mkdir(parents=True)
            for index in range(count // 100):
                (target / f"{index}.jpg").write_bytes(content.getvalue())
        return f"images-{count}"

    return measure("image-folder", write)


def npz():
    def write(count):
        images = np.random.default_rng(0).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        np.savez("images.npz", x_train=images, y_train=np.arange(count) % 100)
        return "images.npz"

    return measure("npz", write)
