"""The 5x5 convolutions of stride 2 by Winograd's method, with a third to a quarter of the multiplications.

Along one axis, such a convolution is two plain ones: of the even pixels with three taps, and of the odd with two.
Each is a product of polynomials, which takes one multiplication for each point at which they are evaluated.
"""

from functools import cache

import torch
from torch import Tensor

LARGEST = 16
"""A larger image needs polynomials of a degree at which float32 loses too many digits."""


def halved(images: Tensor, kernel: Tensor) -> Tensor:
    """`conv2d` with stride 2 and padding 2."""
    fine, taps, coarse = _bases(images.shape[-1])
    return _multiplied(images, fine, _on_both_axes(taps, kernel).mT, coarse)


def doubled(images: Tensor, kernel: Tensor, size: int) -> Tensor:
    """`conv_transpose2d` with stride 2 and padding 2, to images of `size`."""
    fine, taps, coarse = _bases(size)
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
def _bases(size: int) -> tuple[Tensor, ...]:
    """The matrices that take a row of the larger image, of the kernel and of the smaller image to the points."""
    outputs, parts = (size + 1) // 2, []
    padded = torch.nn.functional.pad(torch.eye(size, dtype=torch.float64), (0, 0, 2, 2))
    for parity in (0, 1):
        taps = torch.eye(5, dtype=torch.float64)[parity::2]
        points = outputs + len(taps) - 1
        fine = _powers(points, points).inverse().T @ padded[parity::2][:points]
        parts.append((fine, _powers(points, len(taps)) @ taps, _powers(points, outputs)))
    return tuple(torch.cat(matrices).float() for matrices in zip(*parts, strict=True))


def _powers(points: int, terms: int) -> Tensor:
    """A Vandermonde matrix. Points spread evenly over the projective line keep the rounding small."""
    angles, degrees = torch.arange(points, dtype=torch.float64)[:, None] * torch.pi / points, torch.arange(terms)
    return angles.sin() ** degrees * angles.cos() ** degrees.flip(0)
