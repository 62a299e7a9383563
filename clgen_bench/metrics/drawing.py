"""Draws the images that are measured at an experience's end."""

import math
from typing import Any

import torch
from torch import Tensor

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.data.images import ImageSet, empty_images
from clgen_bench.data.stream import Benchmark
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.inference import draw_classes

_PROBED = 200
"""So many images of an experience reveal a change to one in 40 of them 99 times in 100."""


class FidSamples:
    """Its images depend on the learner alone, unless a frozen class changes in a way that the probe misses."""

    def __init__(self, benchmark: Benchmark, per_class: int) -> None:
        self.benchmark, self.per_class = benchmark, per_class
        self._kept: Tensor | None = None
        self._probes: dict[int, Tensor] = {}
        """For each experience, a few images of its classes by the generator that drew the kept ones."""

    def draw(self, learner: Learner, experience: int, source: Any = None) -> ImageSet:
        """`experience` is counted from 1. Those of a learner with frozen classes last until the next call."""
        if source is None and learner.drawing_kind() == "conditional" and learner.freezes_old_classes():
            return self._by_experience(learner, experience)
        classes = self.benchmark.seen[experience - 1]
        with forked_rng(derive_seed(learner.seed, "fid", experience), learner.device):
            return draw_classes(learner, classes, self.per_class, self.benchmark.shape, source)

    def _by_experience(self, learner: Learner, last: int) -> ImageSet:
        """A class keeps the seed of its own experience, so its images are drawn again only if they would differ."""
        seen, shape = [0, *self.benchmark.seen], self.benchmark.shape
        if self._kept is None:
            self._kept = empty_images(seen[-1] * self.per_class, shape, torch.device("cpu"))

        def drawn(experience: int, per_class: int) -> Tensor:
            labels = torch.arange(seen[experience - 1], seen[experience], device=learner.device)
            with forked_rng(derive_seed(learner.seed, "fid", experience), learner.device):
                return learner.draw_bytes(labels.repeat_interleave(per_class), shape).cpu()

        for experience in range(1, last + 1):
            probed = min(self.per_class, math.ceil(_PROBED / (seen[experience] - seen[experience - 1])))
            probe = drawn(experience, probed)
            if experience not in self._probes or not probe.equal(self._probes[experience]):
                rows = slice(seen[experience - 1] * self.per_class, seen[experience] * self.per_class)
                self._kept[rows] = probe if probed == self.per_class else drawn(experience, self.per_class)
                self._probes[experience] = probe
        labels = torch.arange(seen[last]).repeat_interleave(self.per_class)
        return ImageSet(self._kept[: len(labels)], labels)
