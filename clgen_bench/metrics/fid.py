"""Per-class FID and its companions, computed by torch-fidelity from features."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch_fidelity import metric_fid, metric_kid, metric_prc

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.config.protocol import FidSettings
from clgen_bench.data.images import ImageSet
from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import UserError
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.inference import draw_classes
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.store.rows import Measurement

_NEIGHBOURS = 3
_KID_SUBSET = 1000
_KID_SUBSETS = 10


def fid(generated: Tensor, real: Tensor) -> float:
    for features in (generated, real):
        if len(features) < 2:
            raise UserError(f"FID needs at least two images on each side, and one side has {len(features)}")
        if not features.isfinite().all():
            raise UserError("FID got features that are NaN or infinite; check the extractor's weights")
    statistics = (metric_fid.fid_features_to_statistics(features) for features in (generated, real))
    distance = metric_fid.fid_statistics_to_metric(*statistics, verbose=False)[metric_fid.KEY_METRIC_FID]
    return max(0.0, distance)  # rounding takes equal sets slightly below zero


def companions(generated: Tensor, real: Tensor) -> dict[str, float]:
    """KID, precision and recall, as far as there are enough images for each."""
    fewest = min(len(generated), len(real))
    subsets = {"kid_subset_size": min(fewest, _KID_SUBSET), "kid_subsets": _KID_SUBSETS}
    kid = metric_kid.kid_features_to_metric(generated, real, verbose=False, **subsets)
    scores = {"kid": kid[metric_kid.KEY_METRIC_KID_MEAN]}
    if fewest > _NEIGHBOURS:
        found = metric_prc.prc_features_to_metric(generated, real, prc_neighborhood=_NEIGHBOURS, verbose=False)
        scores |= {name: found[name] for name in ("precision", "recall")}
    return scores


def floor(real: Tensor, samples: int) -> float:
    """What a perfect generator would score: as many real images as were drawn, against the others."""
    shuffled, count = real[torch.randperm(len(real))], min(samples, len(real) // 2)
    return fid(shuffled[:count], shuffled[count:])


def fid_samples(
    learner: Learner, benchmark: Benchmark, experience: int, per_class: int, source: Any = None
) -> ImageSet:
    """The images that are measured at the end of `experience`, counted from 1."""
    with forked_rng(derive_seed(learner.seed, "fid", experience), learner.device):
        return draw_classes(learner, benchmark.seen[experience - 1], per_class, benchmark.shape, source)


class ClassFid:
    """Measures a generator's classes against their real training images, under one definition."""

    def __init__(self, benchmark: Benchmark, settings: FidSettings, device: torch.device) -> None:
        for label, name in enumerate(benchmark.classes):
            if len(benchmark.train_images(range(label, label + 1))) < 2:
                raise UserError(f"FID needs two training images of class {name!r}; add one, or run with --fid none")
        self.benchmark, self.samples = benchmark, settings.samples
        self.extractor = Extractor(settings, device)
        self.definition = self.extractor.definition | {"samples": settings.samples, "real": "all training images"}
        digest = hashlib.sha256(json.dumps(self.definition, sort_keys=True).encode()).hexdigest()
        self.variant = f"{settings.extractor}-{settings.samples}-{digest[:6]}"
        self._floors: dict[tuple[int, int], float] = {}

    def measure(self, drawn: ImageSet, experience: int, seed: int, in_full: bool = False) -> Iterator[Measurement]:
        for label, name in enumerate(self.benchmark.classes[: self.benchmark.seen[experience - 1]]):
            with forked_rng(derive_seed(derive_seed(seed, "fid", experience), label), self.extractor.device):
                scores = self._class_scores(drawn, label, in_full)
            yield from (Measurement(metric, value, self.variant, class_name=name) for metric, value in scores.items())

    def _class_scores(self, drawn: ImageSet, label: int, in_full: bool) -> dict[str, float]:
        own = drawn.of_class(label)
        # Dropping a class that is never drawn would reward a generator for forgetting it.
        scored = own if len(own) >= 2 else drawn[torch.randperm(len(drawn))[: self.samples]]
        real = self.extractor.cached(self.benchmark.train_images(range(label, label + 1)).images)
        generated = self.extractor(scored.images)
        scores = {"fid": fid(generated, real), "samples": len(own), "real": len(real)}
        if len(real) >= 4:
            scores["fid_floor"] = self._floor(label, real, min(len(generated), len(real) // 2))
        return scores | (companions(generated, real) if in_full else {})

    def _floor(self, label: int, real: Tensor, count: int) -> float:
        if (label, count) not in self._floors:
            with forked_rng(derive_seed("floor", self.benchmark.classes[label]), torch.device("cpu")):
                self._floors[label, count] = floor(real, count)
        return self._floors[label, count]
