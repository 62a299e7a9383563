"""Which pixel value is black and which is white: one rule for every source of images."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from clgen_bench.data.fitting import Fit
from clgen_bench.data.scratch import allocate, chunks
from clgen_bench.errors import UserError

Range = tuple[float, float]
Background = Literal["white", "black", "grey"]

FULL_RANGES: dict[str, Range] = {"uint8": (0, 255), "uint16": (0, 65535)}
FAINT = 32
"""Bytes that differ by less than this show next to nothing."""
_FILLED = 0.75
_SAMPLE = 10_000


class Stated(NamedTuple):
    """What the benchmark says of its pixels. The rest is worked out from them."""

    pixel_range: Range | None = None
    background: Background | None = None
    fit: Fit | None = None


class Span(NamedTuple):
    """The values that some pixels take."""

    dtype: str
    low: float
    high: float
    whole: bool = True
    bright: float = math.inf
    """What the brightest hundredth of the pixels reach, which a few stray ones do not move."""
    parts: int = 1

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Span":
        low, high = float(pixels.min()), float(pixels.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ValueError("some pixels are NaN or infinite")
        whole = pixels.dtype.kind != "f" or not any((pixels[rows] % 1).any() for rows in chunks(pixels))
        sample = pixels.flat[np.random.default_rng(0).integers(pixels.size, size=min(pixels.size, _SAMPLE))]
        return cls(pixels.dtype.name, low, high, whole, float(np.percentile(sample.astype(float), 99)))

    def with_other(self, other: "Span") -> "Span":
        parts = self.parts + other.parts
        bright = (self.bright * self.parts + other.bright * other.parts) / parts
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Span(self.dtype, low, high, self.whole and other.whole, bright, parts)


def joined(spans: Iterable[Span]) -> list[Span]:
    """One span for each type of pixel."""
    totals: dict[str, Span] = {}
    for span in spans:
        totals[span.dtype] = totals[span.dtype].with_other(span) if span.dtype in totals else span
    return list(totals.values())


def ranges(spans: Sequence[Span], stated: Range | None, origin: object) -> dict[str, Range]:
    """Black and white for each type of pixel, given its span in each split."""
    types = dict.fromkeys(span.dtype for span in spans)
    return {dtype: _range([span for span in spans if span.dtype == dtype], stated, origin) for dtype in types}


def _range(spans: list[Span], stated: Range | None, origin: object) -> Range:
    described = f"{origin}: {spans[0].dtype} pixels span " + " and ".join(f"[{s.low:g}, {s.high:g}]" for s in spans)
    # A wider range than bytes can hold is meant for the deeper images beside them.
    if stated and not (spans[0].dtype == "uint8" and stated[1] > 255):
        if any(span.low < stated[0] or span.high > stated[1] for span in spans):
            raise UserError(f"{described}, outside the pixel_range {list(stated)}")
        return stated
    evident = set(map(_evident_range, spans))
    if len(evident) == 1 and (only := evident.pop()):
        if only[1] > 255 and (bright := max(span.bright for span in spans)) < only[1] * FAINT / 256:
            raise UserError(
                f"{described}, but all except a few are below {bright:.0f}, so the images would be nearly black; "
                f"clip the stray pixels, or set pixel_range: {list(only)} under dataset if they are meant to be dark"
            )
        return only
    if stated:
        raise UserError(
            f"{described}, far from the pixel_range {list(stated)}. Of 16-bit colour files only the top 8 bits "
            "can be read; save such images in an .npz file"
        )
    raise UserError(f"{described}, so their range is unclear; set pixel_range: [black, white] under dataset")


def _evident_range(span: Span) -> Range | None:
    """A usual range that the pixels fill well enough to rule out the others."""
    dtype, low, high, whole, *_ = span
    if (dtype == "uint8" and high >= FAINT) or (dtype == "uint16" and high >= 2**15):
        return FULL_RANGES[dtype]
    if -1 <= low <= -_FILLED and _FILLED <= high <= 1:
        return (-1, 1)
    if low >= 0 and _FILLED <= high <= 1:
        return (0, 1)
    whites = [2**bits - 1 for bits in (8, 10, 12, 14, 16)] if whole and low >= 0 else []
    return next(((0, white) for white in whites if int(_FILLED * white) <= high <= white), None)


def to_bytes(pixels: np.ndarray, pixel_range: Range) -> np.ndarray:
    black, white = pixel_range
    if pixels.dtype == np.uint8 and pixel_range == (0, 255):
        return pixels
    result = allocate(pixels.shape)
    for rows in chunks(pixels):
        result[rows] = np.rint((pixels[rows].astype(np.float32) - black) * (255 / (white - black)))
    return result
