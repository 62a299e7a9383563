"""Class scores and images, checked against the contract."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from clgen_bench.checkpoints.graph import evaluating, modules_in
from clgen_bench.data.images import ImageSet, ImageShape, empty_images, to_bytes, to_floats
from clgen_bench.errors import StrategyError
from clgen_bench.learners.contract import Drawing, Learner

CHUNK = 250


def chunk_size(shape: Sequence[int]) -> int:
    """How many images pass through a network at once: fewer above 64x64, so that they take no more memory."""
    return min(CHUNK, CHUNK * 64**2 // math.prod(shape[-2:]) or 1)


def apply(function: Callable[[Tensor], Tensor], data: ImageSet) -> Tensor:
    """`function` of all the images of `data`, a few at a time and without gradients."""
    with torch.no_grad():
        return torch.cat([function(to_floats(chunk)) for chunk in data.split(chunk_size(data.shape))])


def checked_scores(scores: Any, images: int, classes: int) -> Tensor:
    shape = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
    if isinstance(shape, str) or len(shape) != 2 or shape[0] != images or shape[1] < classes:
        raise StrategyError(f"class scores must have shape {(images, classes)}, not {shape}")
    if not (scores[:, :classes] < torch.inf).all():
        raise StrategyError("some class scores are NaN or infinite")
    return scores[:, :classes]


def drawing_kind(source: object) -> Drawing:
    return "conditional" if hasattr(source, "draw") else "unconditional" if hasattr(source, "draw_any") else None


def checked_images(source: Any, labels: Tensor, shape: ImageShape) -> Tensor:
    """uint8 images from `source.draw` or `source.draw_any`."""
    conditional = drawing_kind(source) == "conditional"
    images = empty_images(len(labels), shape, labels.device)
    for chunk, target in zip(labels.split(chunk_size(shape)), images.split(chunk_size(shape)), strict=True):
        drawn = source.draw(chunk) if conditional else source.draw_any(len(chunk))
        found = tuple(drawn.shape) if isinstance(drawn, Tensor) else type(drawn).__name__
        if found != target.shape:
            raise StrategyError(f"drawn images must have shape {tuple(target.shape)}, not {found}")
        target.copy_(to_bytes(drawn))
    return images


def draw_classes(learner: Learner, classes: int, per_class: int, shape: ImageShape, source: Any = None) -> ImageSet:
    """`per_class` images of each class, drawn by `source` or else by the learner.

    An unconditional generator draws as many in all, and the learner labels them.
    """
    labels = torch.arange(classes, device=learner.device).repeat_interleave(per_class)
    if source is None:
        images, kind = learner.draw_bytes(labels, shape), learner.drawing_kind()
    else:
        with learner.inference(), evaluating(modules_in(source)):
            images, kind = checked_images(source, labels, shape), drawing_kind(source)
    if kind == "unconditional":
        labels = learner.score_classes(ImageSet(images, labels), classes).argmax(1)
    return ImageSet(images, labels)
