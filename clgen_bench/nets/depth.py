"""Which of the paper's three designs an image size gets, and how deep."""

import math

from clgen_bench.data.images import ImageShape

_PLAIN_UP_TO = 28
_RESIDUAL_FROM = 48


def is_plain(shape: ImageShape) -> bool:
    """As at 28x28: the generator has no batch norm."""
    return max(shape[1:]) <= _PLAIN_UP_TO


def is_residual(shape: ImageShape) -> bool:
    """As at 64x64: residual blocks in place of strided convolutions."""
    return max(shape[1:]) >= _RESIDUAL_FROM


def halvings(shape: ImageShape) -> int:
    """Those that bring the longer side nearest to 4 pixels, but at least two."""
    return max(2, round(math.log2(max(shape[1:]) / 4)))


def halved_sides(shape: ImageShape, times: int) -> tuple[int, int]:
    """An odd side is rounded up, as a padded convolution does."""
    return math.ceil(shape.height / 2**times), math.ceil(shape.width / 2**times)


def level_widths(width: int, levels: int) -> list[int]:
    """From the image inwards, doubling up to the 16 `width` at which the paper's deepest network ends."""
    return [width << min(level, 4) for level in range(levels)]
