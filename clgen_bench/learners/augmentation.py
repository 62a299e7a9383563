"""The changes that the settings make to a classifier's training images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from clgen_bench.config.settings import Settings, shared_value
from clgen_bench.data.images import shifted

NONE = {"shift": 0, "crop": 0, "flip": False}
_BLACK = -1


def moved(images: Tensor, settings: Settings) -> Tensor:
    images = cropped(shifted(images, settings.shift), shared_value(settings, "crop"))
    return flipped(images) if shared_value(settings, "flip") else images


def cropped(images: Tensor, border: int) -> Tensor:
    """A window of its own size from each image, once that has a black border."""
    if not border:
        return images
    return shifted(F.pad(images, (border,) * 4, value=_BLACK), border)[..., border:-border, border:-border]


def flipped(images: Tensor) -> Tensor:
    """Each mirrored from left to right, or not, by the toss of a coin."""
    return torch.where(torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5, images.flip(3), images)
