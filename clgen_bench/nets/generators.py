"""The generator of each image size."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.data.images import ImageShape
from clgen_bench.nets.depth import halved_sides, halvings, is_plain, is_residual, level_widths
from clgen_bench.nets.layers import ClassBatchNorm, ClassRows, Conv, Linear, SmoothUpConv, UpConv


class _Stage(nn.Module):
    """Batch norm if any, ReLU, a layer."""

    def __init__(self, norm: ClassBatchNorm | None, layer: nn.Module) -> None:
        super().__init__()
        self.norm, self.layer = norm, layer

    def forward(self, images: Tensor, labels: Tensor | None) -> Tensor:
        return self.layer(F.relu(self.norm(images, labels) if self.norm else images))


class _UpBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, conditional: bool) -> None:
        super().__init__()
        enlarge = nn.Sequential(nn.Upsample(scale_factor=2), Conv(inputs, outputs))
        self.first = _Stage(ClassBatchNorm(inputs, conditional), enlarge)
        self.second = _Stage(ClassBatchNorm(outputs, conditional), Conv(outputs, outputs))
        self.shortcut = nn.Sequential(Conv(inputs, outputs, kernel=1), nn.Upsample(scale_factor=2))

    def forward(self, images: Tensor, labels: Tensor | None) -> Tensor:
        return self.second(self.first(images, labels), labels) + self.shortcut(images)


class NoiseToImages(nn.Module):
    """What every generator offers beside `generator(noise, labels)`."""

    noise_size: int

    def noise(self, count: int) -> Tensor:
        return torch.randn(count, self.noise_size, device=next(self.parameters()).device)

    def draw(self, labels: Tensor) -> Tensor:
        """An image of each label, from fresh noise."""
        return self(self.noise(len(labels)), labels)


class Generator(NoiseToImages):
    """Noise, and labels if `conditional` -> images in [-1, 1]."""

    always_residual = False
    # As at the paper's sizes, and so in saved states that lack them.
    grid = (4, 4)
    sides: tuple[int | None, int | None] = (None, None)

    def __init__(self, shape: ImageShape, width: int, conditional: bool = True, smooth: bool = False) -> None:
        super().__init__()
        residual = self.always_residual or is_residual(shape)
        depth, plain = halvings(shape), is_plain(shape) and not residual
        self.width, self.noise_size = width, 100 if plain else 128
        self.grid, self.sides = halved_sides(shape, depth), (shape.height, shape.width)
        widths = level_widths(width, depth + residual)[::-1]
        start = widths[0] * math.prod(self.grid)
        self.project = Linear(self.noise_size, start)
        # Up to 28x28 the label joins the noise, which adds its row of the first layer. Larger, it enters by batch norm.
        bound = math.sqrt(6 / (self.noise_size + start))
        self.label_rows = ClassRows(start, bound) if conditional and plain else None
        self.stages = nn.ModuleList()
        if residual:
            self.stages += [_UpBlock(*pair, conditional) for pair in pairwise(widths)]
            self.stages.append(_Stage(ClassBatchNorm(width, conditional=False), Conv(width, shape.channels)))
        else:
            for index, (inputs, outputs) in enumerate(pairwise([*widths, shape.channels]), 1):
                odd = all(side % 2 for side in halved_sides(shape, depth - index))
                norm = None if plain else ClassBatchNorm(inputs, conditional)
                self.stages.append(_Stage(norm, (SmoothUpConv if smooth else UpConv)(inputs, outputs, odd)))

    def forward(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        images = self.project(noise)
        if self.label_rows is not None:
            images = images + self.label_rows(labels)
        images = images.unflatten(1, (*self.grid, -1)).permute(0, 3, 1, 2)
        for stage in self.stages:
            images = stage(images, labels)
        height, width = self.sides
        return images[..., :height, :width].float().tanh()
