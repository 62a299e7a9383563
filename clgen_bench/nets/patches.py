"""The 5x5 convolutions of stride 2 in bfloat16, as matrix products with unrolled patches.

A CPU multiplies matrices much faster than it convolves small images. Unrolling, and adding the patches up again, are
sums of rows of channels, which `embedding_bag` does many times faster than `unfold` and `fold`. Grey images have no
such rows, so theirs run along the batch.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Map = Callable[[Tensor], Tensor]

# Once glibc has freed a block this large, it keeps smaller ones. Otherwise each step would fault its patches in anew.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def halved(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`conv2d` with stride 2 and padding 2."""
    count, channels, height, width = images.shape
    patches = _patches(count, channels, height, width)
    unrolled = _Linear.apply(images.bfloat16(), patches.unroll, patches.add_up)
    products = F.linear(unrolled, _channels_last(kernel).flatten(1), bias)
    if patches.grey:
        products = _swapped(products.view(-1, count, len(bias)))
    return products.view(count, (height + 1) // 2, (width + 1) // 2, -1).permute(0, 3, 1, 2)


def doubled(images: Tensor, kernel: Tensor, bias: Tensor, height: int, width: int) -> Tensor:
    """`conv_transpose2d` with stride 2 and padding 2."""
    patches, pixels = _patches(len(images), len(bias), height, width), _channels_last(images)
    if patches.grey:
        unrolled = (kernel.flatten(1).T @ _swapped(pixels.flatten(1, 2)).flatten(0, 1).T).T
    else:
        unrolled = pixels.flatten(0, 2) @ _channels_last(kernel).flatten(1)
    # For a whole row of the image, since adding a few channels at a time is slow.
    offsets = bias.bfloat16().expand(width, -1).contiguous().T[:, None]
    return _Linear.apply(unrolled, patches.add_up, patches.unroll) + offsets


def _channels_last(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)


def _swapped(tensor: Tensor) -> Tensor:
    """With the first two axes swapped in memory, and so too in the gradient, which later layers need in their order."""

    def swap(tensor: Tensor) -> Tensor:
        return tensor.transpose(0, 1).clone(memory_format=torch.contiguous_format)

    return _Linear.apply(tensor, swap, swap)


class _Linear(torch.autograd.Function):
    """A linear map whose transpose is given. It has derivatives of any order."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, forth: Map, back: Map) -> Tensor:
        context.maps = back, forth
        return forth(tensor.detach())  # or embedding_bag would prepare for a gradient of its own

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():  # a higher derivative is wanted
            return _Linear.apply(*gradients, *context.maps), None, None
        return context.maps[0](*gradients), None, None


class _Patches:
    """Of a batch of one shape. Unrolled, each is a row: by image and then by place or, if grey, the other way round."""

    def __init__(self, count: int, channels: int, height: int, width: int) -> None:
        self.shape, self.grey = (count, channels, height, width), channels == 1
        numbers = F.pad(torch.arange(height * width).view(height, width), (2, 2, 2, 2), value=-1)
        windows = numbers.unfold(0, 5, 2).unfold(1, 5, 2)
        pixel_at = (windows.permute(2, 3, 0, 1) if self.grey else windows).flatten()
        places = (pixel_at >= 0).nonzero()[:, 0]  # one in the padding is a sum of nothing
        pixels, order = pixel_at[places].sort(stable=True)
        planes = 1 if self.grey else count
        self._unrolled = _row_sums(pixel_at[places], pixel_at >= 0, height * width, planes)
        self._added_up = _row_sums(places[order], pixels.bincount(), len(pixel_at), planes)

    def unroll(self, images: Tensor) -> Tensor:
        if self.grey:
            return self._unrolled(images.flatten(1).T.contiguous()).view(25, -1).T
        return self._unrolled(_channels_last(images).contiguous().flatten(0, 2)).view(-1, 25 * self.shape[1])

    def add_up(self, unrolled: Tensor) -> Tensor:
        count, channels, height, width = self.shape
        if self.grey:
            rows = self._added_up(unrolled.T.contiguous().view(-1, count)).T.contiguous()
        else:
            rows = self._added_up(unrolled.contiguous().view(-1, channels))
        return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


_patches = lru_cache(32)(_Patches)


def _row_sums(rows: Tensor, sizes: Tensor, rows_a_plane: int, planes: int) -> Map:
    """In each plane, the sums of these rows, so many at a time."""
    chosen = (rows + rows_a_plane * torch.arange(planes)[:, None]).flatten().int()
    starts = F.pad(sizes.repeat(planes).cumsum(0), (1, 0)).int()
    return lambda table: torch.embedding_bag(table, chosen, starts, include_last_offset=True)[0]
