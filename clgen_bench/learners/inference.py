"""Class scores and images from any Avalanche strategy, ours or not, checked against the contract."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal

import torch
from torch import Tensor

from clgen_bench.checkpoints.graph import evaluating, modules_in
from clgen_bench.data.images import ImageSet, ImageShape, to_bytes, to_floats
from clgen_bench.errors import StrategyError
from clgen_bench.learners.strategy import Strategy

CHUNK = 250


def inference(strategy: Any) -> AbstractContextManager[None]:
    return strategy.inference() if isinstance(strategy, Strategy) else evaluating(modules_in(strategy.model))


def apply(function: Callable[[Tensor], Tensor], data: ImageSet) -> Tensor:
    """`function` of all the images of `data`, a few at a time and without gradients."""
    with torch.no_grad():
        return torch.cat([function(to_floats(chunk)) for chunk in data.images.split(CHUNK)])


def class_scores(strategy: Any, data: ImageSet, classes: int) -> Tensor:
    """The scores of the first `classes` classes for each image."""

    def checked(images: Tensor) -> Tensor:
        scores = predict(images.to(strategy.device))
        shape = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        if isinstance(shape, str) or len(shape) != 2 or shape[0] != len(images) or shape[1] < classes:
            raise StrategyError(f"class scores must have shape {(len(images), classes)}, not {shape}")
        return scores[:, :classes]

    with inference(strategy):
        predict = strategy.predictor() if isinstance(strategy, Strategy) else strategy.model
        scores = apply(checked, data)
    if not (scores < torch.inf).all():
        raise StrategyError("some class scores are NaN or infinite")
    return scores


def drawing_kind(source: object) -> Literal["conditional", "unconditional"] | None:
    return "conditional" if hasattr(source, "draw") else "unconditional" if hasattr(source, "draw_any") else None


@contextmanager
def _drawing(source: Any) -> Iterator[None]:
    with source.inference() if isinstance(source, Strategy) else evaluating(modules_in(source)):
        yield


def draw_images(source: Any, labels: Tensor, shape: ImageShape) -> Tensor:
    """A uint8 image for each label. An unconditional source heeds only their number."""
    conditional = drawing_kind(source) == "conditional"
    images = torch.empty(len(labels), *shape, dtype=torch.uint8, device=labels.device)
    with _drawing(source):
        for chunk, target in zip(labels.split(CHUNK), images.split(CHUNK), strict=True):
            drawn = source.draw(chunk) if conditional else source.draw_any(len(chunk))
            found = tuple(drawn.shape) if isinstance(drawn, Tensor) else type(drawn).__name__
            if found != target.shape:
                raise StrategyError(f"drawn images must have shape {tuple(target.shape)}, not {found}")
            target.copy_(to_bytes(drawn))
    return images


def draw_classes(source: Any, strategy: Any, classes: int, per_class: int, shape: ImageShape) -> ImageSet:
    """`per_class` images of each class. From an unconditional source, as many in all, labelled by the strategy."""
    labels = torch.arange(classes, device=strategy.device).repeat_interleave(per_class)
    drawn = ImageSet(draw_images(source, labels, shape), labels)
    if drawing_kind(source) == "conditional":
        return drawn
    return ImageSet(drawn.images, class_scores(strategy, drawn, classes).argmax(1))
