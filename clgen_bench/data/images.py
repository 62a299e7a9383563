"""Labelled images as tensors: bytes in storage, floats in [-1, 1] for networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from clgen_bench.data.scratch import allocate, chunks, is_large
from clgen_bench.data.selection import Selection
from clgen_bench.errors import StrategyError

_ROUNDING = 1e-3
_ITEMS_AT_ONCE = 250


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


def empty_images(count: int, shape: Sequence[int], device: torch.device) -> Tensor:
    """Room for uint8 images. On the CPU, many are kept in a mapped file."""
    if device.type == "cpu":
        return torch.from_numpy(allocate((count, *shape)))
    return torch.empty(count, *shape, dtype=torch.uint8, device=device)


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


class ImageSet:
    """Images with their labels. Indexing gives a smaller set, and `+` a larger one.

    A large set on the CPU only refers to the images that it was made from, until its `images` are asked for.
    """

    taken: ClassVar[int] = 0
    """How many images `floats` has handed out in this process. The budget reads it before and after a step."""

    def __init__(self, images: Tensor | Selection, labels: Tensor) -> None:
        self._images, self._labels = images, labels

    @property
    def images(self) -> Tensor:
        """uint8, (count, channels, height, width)"""
        if isinstance(self._images, Selection):
            self._images = torch.from_numpy(np.asarray(self._images))
        return self._images

    @property
    def labels(self) -> Tensor:
        """int64, counting from 0 in the order in which the classes arrive"""
        return self._labels

    @property
    def shape(self) -> ImageShape:
        """Of one image."""
        return ImageShape(*self._images.shape[1:])

    @classmethod
    def empty(cls) -> ImageSet:
        return cls(torch.empty(0, dtype=torch.uint8), torch.empty(0, dtype=torch.int64))

    @classmethod
    def of(cls, dataset: Any) -> ImageSet:
        """From any dataset of (image in [-1, 1], label, ...)."""
        images, labels = None, []
        for start in range(0, len(dataset), _ITEMS_AT_ONCE):
            items = [dataset[row] for row in range(len(dataset))[start : start + _ITEMS_AT_ONCE]]
            part = to_bytes(torch.stack([item[0] for item in items]))
            images = empty_images(len(dataset), part.shape[1:], part.device) if images is None else images
            images[start : start + len(part)] = part
            labels += [int(item[1]) for item in items]
        return cls.empty() if images is None else cls(images, torch.tensor(labels))

    @classmethod
    def join(cls, sets: Iterable[ImageSet]) -> ImageSet:
        sets = [part for part in sets if len(part)]
        if len(sets) < 2:
            return sets[0] if sets else cls.empty()
        labels = torch.cat([part.labels for part in sets])
        if is_large(sum(part._images.nbytes for part in sets)) and all(part._can_refer() for part in sets):
            return cls(Selection.join([part._selection() for part in sets]), labels)
        return cls(torch.cat([part.images for part in sets]), labels)

    def _can_refer(self) -> bool:
        images = self._images
        return isinstance(images, Selection) or (images.device.type == "cpu" and images.dtype == torch.uint8)

    def _selection(self) -> Selection:
        return self._images if isinstance(self._images, Selection) else Selection.of(self._images.numpy())

    def _referring_to(self, rows: Tensor | slice) -> ImageSet:
        return ImageSet(self._selection()[rows.numpy() if isinstance(rows, Tensor) else rows], self.labels[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds its own images, and not all that it refers to."""
        return ImageSet, (self.images, self.labels)

    def __repr__(self) -> str:
        return f"<ImageSet of shape {tuple(self._images.shape)} on {self.labels.device}>"

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> ImageSet:
        images = self._images
        if isinstance(images, Tensor) and not (is_large(images.nbytes) and self._can_refer()):
            return ImageSet(images[rows], self.labels[rows])
        part = self._referring_to(rows)
        return part if is_large(part._images.nbytes) else ImageSet(part.images, part.labels)

    def __add__(self, other: ImageSet) -> ImageSet:
        return ImageSet.join([self, other])

    def image(self, row: int) -> Tensor:
        image = self._images[row]
        return image if isinstance(image, Tensor) else torch.from_numpy(np.asarray(image))

    def relabelled(self, labels: Tensor) -> ImageSet:
        return ImageSet(self._images, labels)

    def of_class(self, label: int) -> ImageSet:
        return self[self.labels == label]

    def repeated(self, count: int) -> ImageSet:
        """`count` images, each of these as nearly equally often as can be."""
        if len(self) in (0, count):
            return self
        rows = torch.arange(count) * len(self) // count
        # However few they are, since the repeats of many classes add up.
        return self._referring_to(rows) if self._can_refer() else self[rows]

    def split(self, size: int) -> Iterator[Tensor]:
        """The uint8 images, `size` at a time."""
        return (self[start : start + size].images for start in range(0, max(1, len(self)), size))

    def floats(self) -> Tensor:
        ImageSet.taken += len(self)
        return to_floats(self.images)

    def to(self, device: torch.device) -> ImageSet:
        if isinstance(self._images, Tensor):
            return ImageSet(self._images.to(device), self.labels.to(device))
        if torch.device(device).type == "cpu":
            return self
        images = empty_images(len(self), self.shape, torch.device(device))
        for rows in chunks(self._images):
            images[rows] = self[rows].images.to(device)
        return ImageSet(images, self.labels.to(device))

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
