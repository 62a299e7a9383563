"""Labelled images as tensors: bytes in storage, floats in [-1, 1] for networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from clgen_bench.errors import StrategyError

_ROUNDING = 1e-3


class ImageShape(NamedTuple):
    channels: int
    height: int
    width: int


def to_floats(images: Tensor) -> Tensor:
    """uint8 images as floats in [-1, 1]."""
    return images.to(torch.float32, memory_format=torch.channels_last).div_(127.5).sub_(1)


def to_bytes(images: Tensor) -> Tensor:
    """Float images in [-1, 1] as uint8."""
    if not images.is_floating_point():
        raise StrategyError(f"images must be floats in [-1, 1], not {images.dtype}")
    if len(images) and not images.abs().max() <= 1 + _ROUNDING:  # also true of NaN
        span = f"[{images.min():.3g}, {images.max():.3g}]"
        raise StrategyError(f"images must lie in [-1, 1] but span {span}; rescale them, or end a generator with tanh")
    return images.float().add(1).mul_(127.5).round_().to(torch.uint8, memory_format=torch.contiguous_format)


def shifted(images: Tensor, pixels: int) -> Tensor:
    """Each image moved by up to `pixels` in each direction, its edge repeated."""
    if not pixels:
        return images
    count, _, height, width = images.shape
    down, across = torch.randint(2 * pixels + 1, (2, count), device=images.device)
    padded = torch.nn.functional.pad(images, (pixels,) * 4, mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(count, device=images.device), :, down, across]


def noisy(images: Tensor, spread: float) -> Tensor:
    return images + spread * torch.randn_like(images) if spread else images


@dataclass(frozen=True)
class ImageSet:
    """Images with their labels. Indexing gives a smaller set, and `+` a larger one."""

    images: Tensor
    """uint8, (count, channels, height, width)"""
    labels: Tensor
    """int64, counting from 0 in the order in which the classes arrive"""
    taken: ClassVar[int] = 0
    """How many images `floats` has handed out in this process. The budget reads it before and after a step."""

    @classmethod
    def empty(cls) -> ImageSet:
        return cls(torch.empty(0, dtype=torch.uint8), torch.empty(0, dtype=torch.int64))

    @classmethod
    def of(cls, dataset: Any) -> ImageSet:
        """From any dataset of (image in [-1, 1], label, ...)."""
        images, labels = zip(*(dataset[row][:2] for row in range(len(dataset))), strict=True)
        return cls(to_bytes(torch.stack(images)), torch.tensor([int(label) for label in labels]))

    @classmethod
    def join(cls, sets: Iterable[ImageSet]) -> ImageSet:
        sets = [part for part in sets if len(part)]
        if len(sets) < 2:
            return sets[0] if sets else cls.empty()
        return cls(torch.cat([part.images for part in sets]), torch.cat([part.labels for part in sets]))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> ImageSet:
        return ImageSet(self.images[rows], self.labels[rows])

    def __add__(self, other: ImageSet) -> ImageSet:
        return ImageSet.join([self, other])

    def of_class(self, label: int) -> ImageSet:
        return self[self.labels == label]

    def repeated(self, count: int) -> ImageSet:
        """`count` images, each of these as nearly equally often as can be."""
        return self if len(self) in (0, count) else self[torch.arange(count) * len(self) // count]

    def floats(self) -> Tensor:
        ImageSet.taken += len(self)
        return to_floats(self.images)

    def to(self, device: torch.device) -> ImageSet:
        return ImageSet(self.images.to(device), self.labels.to(device))

    def batches(self, size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Full batches of (floats, labels) without end, from one shuffle after another."""
        device = self.labels.device
        generator = torch.Generator(device).manual_seed(seed)
        rows = torch.empty(0, dtype=torch.int64, device=device)
        while len(self):
            while len(rows) < size:
                rows = torch.cat([rows, torch.randperm(len(self), generator=generator, device=device)])
            batch, rows = self[rows[:size]], rows[size:]
            yield to_floats(batch.images), batch.labels
