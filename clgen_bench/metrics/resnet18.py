"""The default extractor's network, rearranged for an x86 CPU. Its features are timm's but for rounding in float32.

Small images are convolved by Winograd's method, and the weights are put into oneDNN's layout once, and not for each
batch. That takes the operators that torch's own compiler uses, since the public ones cannot.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.nets.cpu import winograd_bases

SUITS_THIS_CPU = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_EARLY_BATCH, _LATE_BATCH = 16, 64
"""The early layers' images must stay in the processor's cache. The late layers' weights cannot, so they serve many."""
_WINOGRAD_SIZE = 8
"""Times the stride. On larger images, the method's transforms cost what it saves."""

Layer = Callable[[Tensor], Tensor]


class QuickResNet18:
    """uint8 images -> the features at `size` pixels of timm's `network`, whose blocks' batch norms have been folded."""

    @torch.no_grad()
    def __init__(self, network: Any, size: int) -> None:
        # Normalising is linear, so it joins the first convolution. Its shift differs at the padded border.
        mean, spread = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
        kernel, black = network.conv1.weight / spread, -mean.expand(1, -1, size, size)
        self._shift = F.conv2d(black, kernel, network.conv1.bias, 2, 3).contiguous(memory_format=torch.channels_last)
        self._stems = {
            each.shape[1]: _packed(each, None, (_EARLY_BATCH, size, size), stride=2)
            for each in (kernel, kernel.sum(1, keepdim=True))
        }
        self._size, size = size, size // 4
        self._early = [_block(block, _EARLY_BATCH, size) for block in network.layer1]
        self._late = []
        for block in (*network.layer2, *network.layer3, *network.layer4):
            self._late.append(_block(block, _LATE_BATCH, size))
            size //= block.stride

    def __call__(self, images: Tensor) -> Tensor:
        if (images == images[:, :1]).all():  # grey, perhaps in three channels
            images = images[:, :1]
        return torch.cat([self._features(batch) for batch in images.split(_LATE_BATCH)])

    def _features(self, images: Tensor) -> Tensor:
        early = [self._early_maps(batch) for batch in images.split(_EARLY_BATCH)]
        # For another size of batch, oneDNN may lay out all the weights anew, which takes as long as 500 images.
        maps = torch.cat([*early, early[0][:1].expand(_LATE_BATCH - len(images), -1, -1, -1)])
        for block in self._late:
            maps = block(maps)
        return maps[: len(images)].mean((2, 3))

    def _early_maps(self, images: Tensor) -> Tensor:
        images = F.interpolate(images / 255, (self._size, self._size), mode="bilinear")
        maps = F.max_pool2d(self._stems[images.shape[1]](images).add_(self._shift), 3, 2, 1).relu_()
        for block in self._early:
            maps = block(maps)
        return maps


def _block(block: Any, batch: int, size: int) -> Layer:
    def layer(conv: Any, size: int) -> Layer:
        stride = conv.stride[0]
        if conv.kernel_size == (3, 3) and size * stride <= _WINOGRAD_SIZE:
            return _winograd(conv.weight, conv.bias, batch, size, stride)
        return _packed(conv.weight, conv.bias, (batch, size, size), stride)

    first, second = layer(block.conv1, size), layer(block.conv2, size // block.stride)
    shortcut = layer(nn.utils.fuse_conv_bn_eval(*block.downsample), size) if block.downsample else nn.Identity()
    return lambda maps: second(first(maps).relu_()).add_(shortcut(maps)).relu_()


def _packed(kernel: Tensor, bias: Tensor | None, usual: tuple[int, int, int], stride: int, groups: int = 1) -> Layer:
    """A padded convolution, which is quickest on inputs of the `usual` count, height and width."""
    geometry = [kernel.shape[-1] // 2] * 2, [stride] * 2, [1, 1], groups
    shape = usual[0], groups * kernel.shape[1], *usual[1:]
    weights = torch.ops.mkldnn._reorder_convolution_weight(kernel.contiguous(), *geometry, shape)

    def convolve(maps: Tensor) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(maps, weights, bias, *geometry, "none", [], "")

    return convolve


def _winograd(kernel: Tensor, bias: Tensor, batch: int, size: int, stride: int) -> Layer:
    """A 3x3 convolution of whole images, with a sixth to a quarter of the multiplications at stride 1."""
    into, taps, back = winograd_bases(size, 3, stride)
    at_points = torch.einsum("pr,qc,oirc->pqoi", taps, taps, kernel).flatten(0, 2)
    multiply = _packed(at_points[..., None, None], None, (1, 1, batch), stride=1, groups=len(taps) ** 2)
    to_points = nn.Sequential(*(_SparseProduct(matrix, batch) for matrix in _on_each_axis(into)))
    to_pixels = nn.Sequential(*(_SparseProduct(matrix.T, batch) for matrix in _on_each_axis(back)[::-1]))

    def convolve(maps: Tensor) -> Tensor:
        values = to_points(maps.permute(0, 2, 3, 1).flatten(0, 2))
        # The batch lies side by side as one wide image, since oneDNN is slow on narrow ones.
        products = multiply(values.view(1, 1, len(maps), -1).permute(0, 3, 1, 2))
        pixels = to_pixels(products.permute(0, 2, 3, 1).view(len(values), -1)).add_(bias)
        return pixels.view(len(maps), size // stride, size // stride, -1).permute(0, 3, 1, 2)

    return convolve


def _on_each_axis(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """For a flattened image: `matrix` down its columns, and then along its rows."""
    matrix, (points, size) = matrix.contiguous(), matrix.shape
    return matrix.kron(torch.eye(size)), torch.eye(points).kron(matrix)


class _SparseProduct(nn.Module):
    """Of a matrix with each image's rows of channels. `embedding_bag` takes half the time of a dense product."""

    def __init__(self, matrix: Tensor, batch: int) -> None:
        super().__init__()
        used = matrix.abs() > 1e-9
        self.chosen = (used.nonzero()[:, 1] + matrix.shape[1] * torch.arange(batch)[:, None]).flatten().int()
        self.factors = matrix[used].repeat(batch)
        self.starts = F.pad(used.sum(1).repeat(batch).cumsum(0), (1, 0)).int()

    def forward(self, rows: Tensor) -> Tensor:
        return F.embedding_bag(
            self.chosen, rows, self.starts, mode="sum", per_sample_weights=self.factors, include_last_offset=True
        )
