"""The layers of the paper's networks, with its initial weights."""

import copy
import math
from types import MethodType
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.nets import cpu

M = TypeVar("M", bound=nn.Module)
SLOPE = 0.2


def frozen_copy(module: M) -> M:
    """A teacher: it does not learn, grow or start afresh, and it stays in eval mode inside a model that trains."""
    teacher = copy.deepcopy(module).eval().requires_grad_(False)
    teacher.train = MethodType(_stay_as_it_is, teacher)  # type: ignore[method-assign]
    return teacher


def _stay_as_it_is(module: M, mode: bool = True) -> M:
    """Unless it has been given something to learn again."""
    thawed = any(weight.requires_grad for weight in module.parameters())
    return type(module).train(module, mode and thawed)


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


def _reset_strided(layer: nn.Conv2d | nn.ConvTranspose2d) -> None:
    coarse, fine = layer.weight.shape[:2]
    bound = math.sqrt(12 / (25 * fine + 25 * coarse / 4))
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.get_parameter("bias"))


class DownConv(nn.Conv2d):
    """5x5, halving the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 5, stride=2, padding=2)

    def reset_parameters(self) -> None:
        _reset_strided(self)

    def forward(self, images: Tensor) -> Tensor:
        return cpu.down_conv(images, self.weight, self.get_parameter("bias"))


class UpConv(nn.ConvTranspose2d):
    """5x5, doubling the image; if `odd`, to one pixel less."""

    def __init__(self, inputs: int, outputs: int, odd: bool = False) -> None:
        super().__init__(inputs, outputs, 5, stride=2, padding=2, output_padding=int(not odd))

    def reset_parameters(self) -> None:
        _reset_strided(self)

    def forward(self, images: Tensor, output_size: list[int] | None = None) -> Tensor:
        return cpu.up_conv(images, self.weight, self.get_parameter("bias"), odd=not self.output_padding[0])


class SmoothUpConv(nn.ConvTranspose2d):
    """Repeats each pixel, and then convolves 4x4, so that a plain area stays plain (Odena et al. 2016).

    That equals an `UpConv` with a blurred kernel, and so costs no more.
    """

    def __init__(self, inputs: int, outputs: int, odd: bool = False) -> None:
        super().__init__(inputs, outputs, 4)
        self.odd = odd

    def reset_parameters(self) -> None:
        _reset_strided(self)

    def forward(self, images: Tensor, output_size: list[int] | None = None) -> Tensor:
        kernel = F.avg_pool2d(self.weight, 2, stride=1, padding=1, divisor_override=2)
        return cpu.up_conv(images, kernel, self.get_parameter("bias"), self.odd)


class Conv(nn.Conv2d):
    """Keeps the image's size."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():  # under spectral normalisation, self.weight is only a result
            (nn.init.xavier_uniform_ if parameter.dim() > 1 else nn.init.zeros_)(parameter)


class ClassRows(nn.Module):
    """One learnt vector for each class seen so far, first drawn within `bound` of `centre`.

    A strategy grows these as classes arrive, and `ClassInitialisation` starts the new rows.
    """

    def __init__(self, size: int, bound: float = 0.0, centre: float = 0.0) -> None:
        super().__init__()
        self.low, self.high = centre - bound, centre + bound
        self.weight = nn.Parameter(torch.empty(0, size))

    def grow(self, classes: int) -> None:
        rows = self.weight.new_empty(classes - len(self.weight), self.weight.shape[1]).uniform_(self.low, self.high)
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows]))

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, self.low, self.high)

    def forward(self, labels: Tensor) -> Tensor:
        return F.embedding(labels, self.weight)


class ClassBatchNorm(nn.Module):
    """Batch norm with a scale and an offset for each class, or one of each if not `conditional`."""

    def __init__(self, channels: int, conditional: bool) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=not conditional)
        self.scale = ClassRows(channels, centre=1) if conditional else None
        self.offset = ClassRows(channels) if conditional else None

    def forward(self, images: Tensor, labels: Tensor | None) -> Tensor:
        images = self.norm(images)
        if self.scale is None or self.offset is None:
            return images
        return torch.addcmul(self.offset(labels)[..., None, None], images, self.scale(labels)[..., None, None])
