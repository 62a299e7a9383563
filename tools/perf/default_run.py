"""The default run against the paper's schedule of naive steps, and the share of it that is overhead."""

import json
from pathlib import Path
from statistics import mean

import torch

from clgen_bench import FidSettings, Settings, load_benchmark
from clgen_bench.metrics.extractors import Extractor
from tools.perf.steps import paper_and_naive
from tools.perf.timing import command, seconds

RUN = "run --benchmark fmnist-2cls --strategy introgan --device cpu --out run"


def naive_schedule(benchmark):
    return sum(Settings().iterations * paper_and_naive("introgan", classes, 5)[1] for classes in benchmark.seen)


def against_the_paper(seed=0):
    benchmark, extractor = load_benchmark("fmnist-2cls"), Extractor(FidSettings(), torch.device("cpu"))
    for label in range(len(benchmark.classes)):
        extractor.cached(benchmark.train_images(range(label, label + 1)).images)
    before = naive_schedule(benchmark)
    whole = seconds(lambda: command(*RUN.split(), "--seed", seed))
    after = naive_schedule(benchmark)
    record, naive = json.loads(Path("run/run.json").read_text()), mean([before, after])
    training, evaluation = record["summary"]["train_seconds"], record["eval_seconds"]
    yield f"{record['precision']}, ta_acc {record['summary']['ta_acc']:.2f}"
    yield f"training takes {training:.0f} s against {naive:.0f} s for 50,000 naive steps, {naive / training:.1f}x"
    rest = whole - training - evaluation
    yield f"of {whole:.0f} s in all, {evaluation:.0f} s are evaluation and {rest:.1f} s ({rest / whole:.1%}) overhead"
