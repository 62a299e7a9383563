"""Inception FID against torch-fidelity's own. Untrained weights cost as much as the standard ones."""

import time

import torch
import torch_fidelity

from clgen_bench import FidSettings, load_benchmark
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.metrics.fid import fid
from tests.metrics.inception import Images, write_untrained_inception


def against_torch_fidelity(each=1000):
    weights, benchmark = write_untrained_inception("inception.pth"), load_benchmark("fmnist-2cls")
    first, second = (benchmark.train_images(range(label, label + 1)).images[:each] for label in (0, 6))

    start = time.perf_counter()
    extractor = Extractor(FidSettings(extractor="inception", weights=weights), torch.device("cpu"))
    ours, middle = fid(extractor(first), extractor(second)), time.perf_counter()
    options = {"fid": True, "cuda": False, "verbose": False, "feature_extractor_weights_path": weights}
    theirs = torch_fidelity.calculate_metrics(input1=Images(first), input2=Images(second), **options)
    our_time, their_time = middle - start, time.perf_counter() - middle

    difference = abs(ours / theirs["frechet_inception_distance"] - 1)
    yield f"{our_time:.0f} s against {their_time:.0f} s, {their_time / our_time:.2f}x; FIDs differ by {difference:.4%}"
