"""Faster routes on a CPU to the 5x5 convolutions of stride 2. Each equals the plain one but for rounding.

Small layers in bfloat16 are products with unrolled patches. Thin ones run as 3x3 convolutions over 2x2 blocks of
pixels. Wide ones use Winograd's method, which takes a third to a quarter of the multiplications. Along one axis, a
strided convolution is two plain ones: of the even pixels with three taps, and of the odd with two. Each is a product of
polynomials, which takes one multiplication for each point at which they are evaluated.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from clgen_bench.devices.hardware import hardware_name
from clgen_bench.nets import patches

LARGEST = 16
"""A larger image needs polynomials of a degree at which float32 loses too many digits."""
_THIN = 4
"""A strided convolution on fewer channels runs far below the processor's ceiling."""
_WIDE = 64
"""From this many channels on, Winograd's method saves more than its transforms cost."""
_MOST_VALUES = 1_500_000
"""In a batch's patches and their products. More fall out of the processor's cache."""
_QUICK_PRODUCTS = torch.backends.cpu.get_cpu_capability() != "AVX512" or "Intel" in hardware_name(torch.device("cpu"))
"""On AMD's AVX-512, a float32 convolution does twice as many multiplications a second as MKL's matrix product."""


def down_conv(images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`conv2d` with stride 2 and padding 2."""
    if _patches_pay(images, kernel, images.shape[-2:].numel() / 4):
        return patches.halved(images, kernel, bias)
    if _winograd_pays(images, kernel, images.shape[-1]):
        return halved(images, kernel) + bias[:, None, None]
    if kernel.shape[1] >= _THIN or images.shape[-1] % 2 or images.shape[-2] % 2:
        return F.conv2d(images, kernel, bias, stride=2, padding=2)
    blocks = F.pixel_unshuffle(images, 2).contiguous(memory_format=torch.channels_last)
    return F.conv2d(blocks, _on_blocks(kernel), bias, padding=1)


def up_conv(images: Tensor, kernel: Tensor, bias: Tensor, odd: bool) -> Tensor:
    """`conv_transpose2d` with stride 2 and padding 2, to twice the size or, if `odd`, one pixel less."""
    height, size = (2 * side - odd for side in images.shape[-2:])
    if _patches_pay(images, kernel, images.shape[-2:].numel()):
        return patches.doubled(images, kernel, bias, height, size)
    if _winograd_pays(images, kernel, size):
        return doubled(images, kernel, size) + bias[:, None, None]
    if odd:  # given a bias, oneDNN takes three times as long in bfloat16
        larger = F.conv_transpose2d(images, kernel, None, stride=2, padding=2)
        return larger + bias.to(larger.dtype)[:, None, None]
    if kernel.shape[1] >= _THIN:
        return F.conv_transpose2d(images, kernel, bias, stride=2, padding=2, output_padding=1)
    on_blocks = _on_blocks(kernel).flip(2, 3).transpose(0, 1)
    return F.pixel_shuffle(F.conv2d(images, on_blocks, bias.repeat_interleave(4), padding=1), 2)


def _on_blocks(kernel: Tensor) -> Tensor:
    """A 5x5 kernel of stride 2 as the equal 3x3 kernel of stride 1 over 2x2 blocks of pixels."""
    return F.pixel_unshuffle(F.pad(kernel, (0, 1, 0, 1)), 2)


def _patches_pay(images: Tensor, kernel: Tensor, places: float) -> bool:
    if not (images.is_cpu and images.dim() == 4 and torch.is_autocast_enabled("cpu")):
        return False
    if is_in_torch_dispatch_mode() or torch._C._are_functorch_transforms_active():  # torch.func needs plain operators
        return False
    coarse, fine = kernel.shape[:2]
    bfloat16 = torch.get_autocast_dtype("cpu") == torch.bfloat16 and kernel.dtype == torch.float32
    return bfloat16 and not 1 < fine < _THIN and 0 < len(images) * places * (25 * fine + coarse) <= _MOST_VALUES


def _winograd_pays(images: Tensor, kernel: Tensor, size: int) -> bool:
    float32 = kernel.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")  # bfloat16 has too few digits
    if is_in_torch_dispatch_mode():  # a count of FLOPs must not depend on the processor
        return False
    small_square = images.shape[-2] == images.shape[-1] and size <= LARGEST
    return float32 and images.is_cpu and _QUICK_PRODUCTS and kernel.shape[1] >= _WIDE and small_square


def halved(images: Tensor, kernel: Tensor) -> Tensor:
    """`down_conv` by Winograd's method."""
    fine, taps, coarse = winograd_bases(images.shape[-1])
    return _multiplied(images, fine, _on_both_axes(taps, kernel.transpose(0, 1)), coarse)


def doubled(images: Tensor, kernel: Tensor, size: int) -> Tensor:
    """`up_conv` by Winograd's method, to images of `size`."""
    fine, taps, coarse = winograd_bases(size)
    return _multiplied(images, coarse, _on_both_axes(taps, kernel), fine)


def _multiplied(images: Tensor, into: Tensor, kernel: Tensor, back: Tensor) -> Tensor:
    products = _on_both_axes(into, images) @ kernel
    return _on_both_axes(back.T, products.permute(2, 3, 0, 1)).permute(2, 3, 0, 1)


def _on_both_axes(matrix: Tensor, images: Tensor) -> Tensor:
    """(a, b, size, size) -> (points, points, a, b)"""
    points, size = matrix.shape
    rows = (matrix @ images.permute(2, 3, 0, 1).reshape(size, -1)).view(points, size, -1)
    return matrix.expand(points, -1, -1).bmm(rows).view(points, points, *images.shape[:2])


@cache
@torch.inference_mode(False)  # or training could not use what an evaluation has cached
def winograd_bases(size: int, width: int = 5, stride: int = 2) -> tuple[Tensor, ...]:
    """The matrices that take a row of the input, of a kernel of that `width` and of the output to the points."""
    pixels, taps, outputs = torch.arange(size), torch.arange(width), torch.arange(-(-size // stride))
    meet = (pixels[:, None, None] == taps[:, None] - width // 2 + stride * outputs).double()
    parts = []
    for phase in range(stride):
        # With the pixels backwards, the terms that meet have degrees of one sum, so any polynomial can be the product.
        terms = pixels[(phase - width // 2) % stride :: stride].flip(0), taps[phase::stride], outputs
        rows = [torch.eye(length).double()[chosen] for length, chosen in zip(meet.shape, terms, strict=True)]
        at_points = _at_points(torch.einsum("abc,ia,jb,kc->ijk", meet, *rows))
        parts.append([matrix @ chosen for matrix, chosen in zip(at_points, rows, strict=True)])
    return tuple(torch.cat(matrices).float() for matrices in zip(*parts, strict=True))


def _at_points(meet: Tensor) -> list[Tensor]:
    """A matrix for each of three polynomials. With the longest as the product, the fewest points are needed."""
    product = meet.shape.index(max(meet.shape))
    meet = meet.movedim(product, -1)
    points = meet.shape[0] + meet.shape[1] - 1
    factors = [_powers(points, terms) for terms in meet.shape[:2]]
    pairs = torch.einsum("pi,pj->ijp", *factors).flatten(0, 1)
    factors.insert(product, pairs.pinverse() @ meet.flatten(0, 1))
    return factors


def _powers(points: int, terms: int) -> Tensor:
    """A Vandermonde matrix. Points spread evenly over the projective line keep the rounding small."""
    angles, degrees = torch.arange(points, dtype=torch.float64)[:, None] * torch.pi / points, torch.arange(terms)
    return angles.sin() ** degrees * angles.cos() ** degrees.flip(0)
