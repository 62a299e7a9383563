"""Finds samples that are training images, also if they are shifted by a pixel, mirrored or noisy."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.metrics.interface import ClassMetric, ClassSamples

_NEIGHBOURS = 10
_FALSE_ALARMS = 0.02
"""The share of new real images that pass for copies."""
_HELD_OUT = 1000
_CHECKED_PER_CLASS = 200
_THUMBNAIL = 8
_SHORTLIST = 30
_BATCH, _BLOCK = 16, 1024
"""Of samples and of originals. Larger ones fall out of the processor's cache."""


class Copies(ClassMetric):
    """The share of a class's samples that are copies of a training image of any class."""

    name, title, higher_is_better = "copies", "Copies (%)", False

    @cached_property
    def _detector(self) -> "CopyDetector | None":
        originals = self.real.train_images()
        return CopyDetector(originals) if len(originals) > 2 else None

    def measure(self, samples: ClassSamples) -> float | None:
        checked = samples.images[torch.randperm(len(samples.images))[:_CHECKED_PER_CLASS]]
        return 100 * int(self._detector.is_copy(checked).sum()) / len(checked) if self._detector else None


class CopyDetector:
    """A copy is much nearer to one original than to the next nine. A new image, even a blurred one, is not."""

    def __init__(self, originals: Tensor) -> None:
        self._originals = originals[..., 1:-1, 1:-1]  # a shift fills the border with anything
        thumbnails = torch.cat([_thumbnails(batch) for batch in self._originals.split(100)])
        lengths = thumbnails.square().sum(1, keepdim=True)
        index = torch.cat([-2 * thumbnails, lengths, torch.ones_like(lengths)], 1)
        self._blocks = index[..., None, None].split(_BLOCK)
        with forked_rng(0, originals.device):
            held_out = torch.randperm(len(originals))[:_HELD_OUT]
        # Each of these is nearest to itself, so skipping the nearest holds it out of the search.
        ratios = self._ratios(originals[held_out], skip=1)
        unique = ratios[ratios > 0]  # a dataset's own duplicates are no new images
        self.threshold = float(unique.quantile(_FALSE_ALARMS, interpolation="lower")) if len(unique) else 0.0

    def is_copy(self, images: Tensor) -> Tensor:
        ratios = self._ratios(images)
        return (ratios < self.threshold) | (ratios == 0)

    def _ratios(self, images: Tensor, skip: int = 0) -> Tensor:
        distances = torch.cat([self._nearest(batch, _SHORTLIST + skip) for batch in images.split(_BATCH)])
        nearest, others = distances[:, skip], distances[:, skip + 1 : skip + _NEIGHBOURS]
        return (nearest / others.mean(1)).nan_to_num(0)  # 0 / 0: all ten are this image

    def _nearest(self, images: Tensor, count: int) -> Tensor:
        """The pixel distances, in rising order, to the `count` originals whose thumbnails are nearest."""
        views = _views(images)
        thumbnails = _thumbnails(views.flatten(0, 1)).unflatten(0, views.shape[:2])
        lengths = thumbnails.square().sum(2, keepdim=True)
        # One product gives |a|² - 2ab + |b|², in whole numbers that float32 holds exactly on any machine.
        queries = torch.cat([thumbnails, torch.ones_like(lengths), lengths], 2)[:, None].permute(0, 3, 1, 2)
        # As a convolution, since AMD's processors run those twice as fast.
        rough = torch.cat([F.conv2d(queries, block)[:, :, 0].mT.amin(1) for block in self._blocks], 1)
        shortlists = rough.topk(min(count, len(self._originals)), largest=False).indices
        exact = [
            torch.cdist(own.flatten(1).double(), self._originals[rows].flatten(1).double()).amin(0)
            for own, rows in zip(views, shortlists, strict=True)
        ]
        return torch.stack(exact).sort().values


def _views(images: Tensor) -> Tensor:
    """For each image, its inside at nine shifts and those of its mirror image: (count, 18, channels, height, width)."""
    height, width = images.shape[-2:]
    windows = torch.stack([images, images.flip(-1)], 1).unfold(3, height - 2, 1).unfold(4, width - 2, 1)
    return windows.movedim(2, 4).flatten(1, 3)


def _thumbnails(images: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(images.float().mean(1), _THUMBNAIL).flatten(1).round() - 128
