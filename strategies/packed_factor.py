"""A covariance's Cholesky factor in about a byte a value."""

import torch
from torch import Tensor, nn

_LEADING = 128
"""Columns that keep 16 bits. The widest components explain most of each feature, so their errors count most."""
_LEVELS = 127


def flat_triangle(matrix: Tensor) -> Tensor:
    return matrix[_lower(len(matrix))]


def square(triangle: Tensor, size: int) -> Tensor:
    """In float32 on the CPU."""
    return torch.zeros(size, size).masked_scatter(_lower(size), triangle.cpu().float())


def _lower(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).tril()


class PackedFactor(nn.Module):
    leading: Tensor
    roots: Tensor
    """Of the other values, as a share of the largest in their row. Most are small, and so get finer steps."""
    scales: Tensor
    """Of the rows after the leading ones: the diagonal value, and the largest other one."""

    def __init__(self, size: int) -> None:
        super().__init__()
        leading = min(size - 1, _LEADING)
        rest = size - leading
        self.register_buffer("leading", torch.zeros(size, leading, dtype=torch.float16))
        self.register_buffer("roots", torch.zeros(rest * (rest + 1) // 2, dtype=torch.int8))
        self.register_buffer("scales", torch.zeros(2, rest))

    def keep(self, factor: Tensor) -> None:
        leading = self.leading.shape[1]
        rest = factor[leading:, leading:].tril(-1)
        largest = rest.abs().amax(1).clamp(min=torch.finfo(rest.dtype).tiny)
        self.leading.copy_(factor[:, :leading])
        self.roots.copy_(flat_triangle((_LEVELS * (rest.abs() / largest[:, None]).sqrt()).round().copysign(rest)))
        self.scales.copy_(torch.stack([factor.diagonal()[leading:], largest]))

    def unpacked(self) -> Tensor:
        """On the CPU."""
        size, leading = self.leading.shape
        diagonal, largest = self.scales.cpu()
        rest = square(self.roots, size - leading)
        rest *= rest.abs() * (largest[:, None] / _LEVELS**2)
        rest.diagonal().copy_(diagonal)
        factor = torch.zeros(size, size)
        factor[:, :leading], factor[leading:, leading:] = self.leading.cpu(), rest
        return factor
