"""The layers of the paper's networks, with its initial weights."""

import copy
import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.nets import winograd

M = TypeVar("M", bound=nn.Module)
SLOPE = 0.2
_THIN = 4
"""A strided convolution on fewer channels runs far below the processor's ceiling."""
_WIDE = 64
"""From this many channels on, Winograd's method saves more than its transforms cost."""
_QUICK_PRODUCTS = torch.backends.cpu.get_cpu_capability() != "AVX512"
"""With AVX-512, a float32 convolution can do twice as many multiplications a second as a matrix product."""


def frozen_copy(module: M) -> M:
    """A teacher: it does not learn, grow or start afresh."""
    return copy.deepcopy(module).eval().requires_grad_(False)


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


def _reset_strided(layer: "DownConv | UpConv") -> None:
    coarse, fine = layer.weight.shape[:2]
    bound = math.sqrt(12 / (25 * fine + 25 * coarse / 4))
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.get_parameter("bias"))


def _on_blocks(kernel: Tensor) -> Tensor:
    """A 5x5 kernel of stride 2 as the equal 3x3 kernel of stride 1 over 2x2 blocks of pixels."""
    return F.pixel_unshuffle(F.pad(kernel, (0, 1, 0, 1)), 2)


def _winograd_pays(images: Tensor, kernel: Tensor, size: int) -> bool:
    float32 = kernel.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")  # bfloat16 has too few digits
    return float32 and images.is_cpu and _QUICK_PRODUCTS and kernel.shape[1] >= _WIDE and size <= winograd.LARGEST


class DownConv(nn.Conv2d):
    """5x5, halving the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 5, stride=2, padding=2)

    def reset_parameters(self) -> None:
        _reset_strided(self)

    def forward(self, images: Tensor) -> Tensor:
        if _winograd_pays(images, self.weight, images.shape[-1]):
            return winograd.halved(images, self.weight) + self.get_parameter("bias")[:, None, None]
        if self.in_channels >= _THIN or images.shape[-1] % 2:
            return super().forward(images)
        blocks = F.pixel_unshuffle(images, 2).contiguous(memory_format=torch.channels_last)
        return F.conv2d(blocks, _on_blocks(self.weight), self.bias, padding=1)


class UpConv(nn.ConvTranspose2d):
    """5x5, doubling the image; if `odd`, to one pixel less."""

    def __init__(self, inputs: int, outputs: int, odd: bool = False) -> None:
        super().__init__(inputs, outputs, 5, stride=2, padding=2, output_padding=int(not odd))

    def reset_parameters(self) -> None:
        _reset_strided(self)

    def forward(self, images: Tensor, output_size: list[int] | None = None) -> Tensor:
        size = 2 * images.shape[-1] - 1 + self.output_padding[0]
        if _winograd_pays(images, self.weight, size):
            return winograd.doubled(images, self.weight, size) + self.get_parameter("bias")[:, None, None]
        if not self.output_padding[0]:  # given a bias, oneDNN takes three times as long in bfloat16
            larger = F.conv_transpose2d(images, self.weight, None, stride=2, padding=2)
            return larger + self.get_parameter("bias").to(larger.dtype)[:, None, None]
        if self.out_channels >= _THIN:
            return super().forward(images, output_size)
        kernel = _on_blocks(self.weight).flip(2, 3).transpose(0, 1)
        return F.pixel_shuffle(F.conv2d(images, kernel, self.get_parameter("bias").repeat_interleave(4), padding=1), 2)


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
