"""Per-class FID and its companions, computed by torch-fidelity from features."""

from functools import lru_cache

import torch
from torch import Tensor
from torch_fidelity import metric_fid, metric_kid, metric_prc

from clgen_bench.errors import UserError
from clgen_bench.metrics.interface import ClassMetric, ClassSamples
from clgen_bench.metrics.real import RealImages
from clgen_bench.threads import one_blas_thread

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
    with one_blas_thread():
        distance = metric_fid.fid_statistics_to_metric(*statistics, verbose=False)[metric_fid.KEY_METRIC_FID]
    return max(0.0, distance)  # rounding takes equal sets slightly below zero


def companions(generated: Tensor, real: Tensor) -> dict[str, float]:
    """KID, precision and recall, as far as there are enough images for each."""
    fewest = min(len(generated), len(real))
    subsets = {"kid_subset_size": min(fewest, _KID_SUBSET), "kid_subsets": _KID_SUBSETS}
    with one_blas_thread():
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


class Fid(ClassMetric):
    name, title, higher_is_better = "fid", "FID", False

    def measure(self, samples: ClassSamples) -> float:
        return fid(samples.features, self.real.train_features(samples.label))


class _Companion(ClassMetric):
    def measure(self, samples: ClassSamples) -> float | None:
        return _companions_of(samples, self.real).get(self.name)


@lru_cache(1)  # precision and recall come from one search
def _companions_of(samples: ClassSamples, real: RealImages) -> dict[str, float]:
    return companions(samples.features, real.train_features(samples.label))


class Kid(_Companion):
    name, title, higher_is_better, digits = "kid", "KID", False, 4


class Precision(_Companion):
    name, title, higher_is_better, digits = "precision", "Precision", True, 3


class Recall(_Companion):
    name, title, higher_is_better, digits = "recall", "Recall", True, 3
