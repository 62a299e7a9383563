"""How loading a user's data grows with its size. Each load has a process of its own, for its peak memory.

With BASELINE set to a PYTHONPATH that holds another version of the package, that version takes turns with this one.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

CAP = 3 * 2**30
LOAD = """
import os, sys, time
from clgen_bench import load_benchmark
print(flush=True)
start, cpu = time.perf_counter(), sum(os.times()[:4])
load_benchmark(sys.argv[1])
print(time.perf_counter() - start, sum(os.times()[:4]) - cpu)
"""
RUN = """
import sys
from clgen_bench import run
run("mine.yaml", sys.argv[1], profile="smoke", device="cpu", settings={"images_per_class": None, "evaluations": 1})
"""


def start(code, argument, environment=None, **options):
    environment = os.environ | {"CLGEN_BENCH_CACHE": "cache"} | (environment or {})
    return psutil.Popen([sys.executable, "-c", code, argument], env=environment, stdout=subprocess.PIPE, **options)


def own_memory(process):
    """Of the process and its workers, without the mapped files that the system can drop or share."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            memory = each.memory_info()
            total += memory.rss - memory.shared
    return total


def load(environment):
    process = start(LOAD, "mine.yaml", environment)
    process.stdout.readline()
    before = peak = own_memory(process)
    while process.poll() is None:
        peak = max(peak, own_memory(process))
        time.sleep(0.05)
    return *map(float, process.stdout.read().split()), (peak - before) / 2**20


def define(kind, path, size, step):
    Path("mine.yaml").write_text(
        f"dataset: {{kind: {kind}, path: {path}}}\nimage_size: {size}\nclasses_per_experience: {step}"
    )


def measure(kind, path, count):
    define(kind, path, 32, 10)
    versions = {"this version": {}}
    if baseline := os.environ.get("BASELINE"):
        versions["baseline"] = {"PYTHONPATH": baseline, "CLGEN_BENCH_CACHE": "cache/baseline"}
    for state in ("first", "cached"):
        for version, environment in versions.items():
            seconds, cpu, memory = load(environment)
            yield (
                f"{count:,} images ({count * 3072 / 2**20:.0f} MiB), {state}, {version}: "
                f"{seconds:.1f} s, {cpu:.1f} CPU s, {memory:.0f} MiB"
            )
    shutil.rmtree("cache")


def folder(count=60_000):
    random = np.random.default_rng(0)
    for label in range(100):
        (target := Path(f"images/{label}")).mkdir(parents=True)
        for index, image in enumerate(random.integers(256, size=(count // 100, 32, 32, 3), dtype=np.uint8)):
            Image.fromarray(image).save(target / f"{index}.jpg")
    return measure("image-folder", "images", count)


def write_npz(count, size, classes):
    """From a mapped file, so that this process needs no more memory than those that it measures."""
    images, random = np.memmap("raw", np.uint8, "w+", shape=(count, size, size, 3)), np.random.default_rng(0)
    for part in np.array_split(images, count // 1000):
        part[:] = np.frombuffer(random.bytes(part.size), np.uint8).reshape(part.shape)
    np.savez("images.npz", x_train=images, y_train=np.arange(count) % classes)
    Path("raw").unlink()


def npz():
    for count in (60_000, 600_000):
        write_npz(count, 32, 100)
        yield from measure("npz", "images.npz", count)


def larger_than_memory(count=600_000, strategies=("mergan-jtr", "icarl")):
    """Two whole runs at once from an empty cache, one with generated replay and one with repeated exemplars."""
    write_npz(count, 64, 10)
    define("npz", "images.npz", 64, 2)
    began = time.perf_counter()
    capped = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))}
    runs = {name: start(RUN, name, **capped) for name in strategies}
    peaks, mapped = dict.fromkeys(runs, 0), []
    while alive := {name: process for name, process in runs.items() if process.poll() is None}:
        peaks |= {name: max(peaks[name], own_memory(process)) for name, process in alive.items()}
        if not mapped and list(Path("results").glob("runs/*/*/*/run.json"))[1:]:
            mapped = [each for process in alive.values() for each in process.memory_maps() if ".images" in each.path]
        time.sleep(0.1)
    yield f"{count:,} images at 64x64 ({count * 3 * 64**2 / 2**30:.1f} GiB), {time.perf_counter() - began:.0f} s in all"
    for name, process in runs.items():
        outcome = "FAILED" if process.returncode else "finished"
        yield f"{name} {outcome} under a cap of {CAP / 2**30:g} GiB; own memory up to {peaks[name] / 2**20:.0f} MiB"
    resident, charged = (sum(getattr(each, key) for each in mapped) / 2**30 for key in ("rss", "pss"))
    yield f"the runs see {resident:.1f} GiB of images between them, which take {charged:.1f} GiB of memory"
