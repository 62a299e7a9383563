"""The trunk that turns images into features, and the heads that read them."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from clgen_bench.data.images import ImageShape
from clgen_bench.nets.depth import halved_sides, halvings, is_residual, level_widths
from clgen_bench.nets.layers import SLOPE, ClassRows, Conv, DownConv, Linear

if TYPE_CHECKING:
    from clgen_bench.nets.chosen import Backbone


class _DownBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, first: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Identity() if first else nn.ReLU(),
            spectral_norm(Conv(inputs, outputs)),
            nn.ReLU(inplace=True),
            spectral_norm(Conv(outputs, outputs)),
        )
        self.shortcut = spectral_norm(Conv(inputs, outputs, kernel=1))

    def forward(self, images: Tensor) -> Tensor:
        return F.avg_pool2d(self.body(images), 2, ceil_mode=True) + self.shortcut(
            F.avg_pool2d(images, 2, ceil_mode=True)
        )


class _PreActivations(int):
    """A number of features that come straight from a convolution. Distances use them as they are, but no head does."""


class Trunk(nn.Module):
    """Images -> `features` values each: strided convolutions, or residual blocks for large images."""

    # As in the paper, and so in saved states that lack them.
    features_per_width = 64
    gain = 1.0

    def __init__(self, shape: ImageShape, width: int, gain: float = 1.0) -> None:
        super().__init__()
        self.width, self.gain = width, gain
        widths = level_widths(width, halvings(shape) + is_residual(shape))
        self.features_per_width = widths[-1] // width * math.prod(halved_sides(shape, len(widths)))
        self.layers = nn.Sequential()
        for index, pair in enumerate(pairwise([shape.channels, *widths])):
            if is_residual(shape):
                self.layers.append(_DownBlock(*pair, first=not index))
            else:
                self.layers.extend([nn.LeakyReLU(SLOPE), DownConv(*pair)] if index else [DownConv(*pair)])

    @property
    def features(self) -> int:
        return _PreActivations(self.features_per_width * self.width)

    def forward(self, images: Tensor) -> Tensor:
        features = self.layers(images).permute(0, 2, 3, 1).flatten(1).float()  # channels-last, so nothing is copied
        return features if self.gain == 1 else self.gain * features


class Head(nn.Module):
    """A linear layer, after a LeakyReLU if `activation`. By default only the `features` of a `Trunk` get that."""

    activation: bool

    def activated(self, features: Tensor) -> Tensor:
        return F.leaky_relu(features, SLOPE) if self.activation else features


def _needs_activation(features: int, activation: bool | None) -> bool:
    return isinstance(features, _PreActivations) if activation is None else activation


class RealFakeHead(Linear, Head):
    """Features -> one logit each, high for real images."""

    def __init__(self, features: int, activation: bool | None = None) -> None:
        super().__init__(int(features), 1)
        self.activation = _needs_activation(features, activation)

    def forward(self, features: Tensor, images: Tensor | None = None) -> Tensor:
        """It needs no `images`, but the critic of another backbone does."""
        with torch.autocast(features.device.type, enabled=False):  # for one output, casting costs more than it saves
            return super().forward(self.activated(features).to(self.weight.dtype)).squeeze(1).float()


class ClassHead(Head):
    """Features -> a score for each class seen so far."""

    def __init__(self, features: int, activation: bool | None = None) -> None:
        super().__init__()
        self.rows = ClassRows(features, bound=math.sqrt(6 / features))
        self.bias = ClassRows(1)
        self.activation = _needs_activation(features, activation)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(self.activated(features), self.rows.weight, self.bias.weight.squeeze(1)).float()


class Classifier(nn.Module):
    """A `trunk`, by default the paper's, with a class `head`."""

    def __init__(self, shape: ImageShape, width: int, trunk: Trunk | Backbone | None = None) -> None:
        super().__init__()
        self.trunk = Trunk(shape, width) if trunk is None else trunk
        self.head = ClassHead(self.trunk.features)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.trunk(images))


class Discriminator(nn.Sequential):
    """A trunk of its own with a real/fake head."""

    def __init__(self, shape: ImageShape, width: int) -> None:
        trunk = Trunk(shape, width)
        super().__init__(trunk, RealFakeHead(trunk.features))
