"""Pictures of any mode, depth and size -> square arrays of bytes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from clgen_bench.data import pixels
from clgen_bench.data.pixels import FAINT, FULL_RANGES, Background, Range, Span, Stated
from clgen_bench.errors import UserError

Fit = Callable[[Image.Image, int], Image.Image]
_CHUNK = 512
_UPRIGHT = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}

# Pillow's limit of 1 MiB for one chunk refuses a PNG with a printer's colour profile.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class Pictures(NamedTuple):
    """One split's pictures, opened one at a time."""

    names: Sequence[object]
    """What an error calls each."""
    open: Callable[[int], Image.Image]
    thread_safe: bool = True

    @classmethod
    def in_files(cls, files: Sequence[Path]) -> "Pictures":
        return cls(files, lambda row: _decode(files[row]))


class _Converted(NamedTuple):
    images: np.ndarray
    spans: list[Span]
    invisible: list[object]
    """The pictures that cannot be told from the background."""


def central_square(picture: Image.Image, size: int) -> Image.Image:
    return picture if picture.size == (size, size) else ImageOps.fit(picture, (size, size), Image.Resampling.BICUBIC)


def read(
    splits: Sequence[Pictures], size: int, stated: Stated, origin: object, fit: Fit = central_square
) -> list[np.ndarray]:
    """Each split as (count, 3, size, size). Ordinary pictures are opened once, and unusual ones again."""

    def convert(ranges: dict[str, Range], background: Background) -> list[_Converted]:
        return [_convert(split, size, fit, ranges, background) for split in splits]

    background = stated.background or "white"
    converted = convert(FULL_RANGES, background)
    if not stated.background and (white := [name for split in converted for name in split.invisible]):
        converted = convert(FULL_RANGES, background := "black")
        if black := [name for split in converted for name in split.invisible]:
            raise UserError(
                f"{origin}: the transparent image {white[0]} is blank on white, and {black[0]} on black; "
                "set background: grey under dataset"
            )
    ranges = pixels.ranges([span for split in converted for span in split.spans], stated.pixel_range, origin)
    if not ranges.items() <= FULL_RANGES.items():
        converted = convert(ranges, background)
    return [split.images for split in converted]


def _decode(path: Path) -> Image.Image:
    try:
        with Image.open(path) as picture:
            # A camera's MPO is a JPEG with a preview attached.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise ValueError("it has several frames")
            picture.load()
            if picture.format == "PPM" and picture.mode == "I":  # Pillow widens a 16-bit PGM to 32 bits
                return picture.convert("I;16")
            # ImageOps.exif_transpose also writes the EXIF data anew, which fails on any field of the wrong type.
            turn = _UPRIGHT.get(str(picture.getexif().get(ExifTags.Base.Orientation)))
            return picture if turn is None else picture.transpose(turn)
    except Exception as error:  # Pillow's many decoders raise all kinds
        raise UserError(f"cannot read the image {path} ({error}); convert it to PNG or remove it") from None


def _convert(pictures: Pictures, size: int, fit: Fit, ranges: dict[str, Range], background: Background) -> _Converted:
    """On all cores, straight into the one array."""
    images = np.empty((len(pictures.names), 3, size, size), np.uint8)
    invisible = np.zeros(len(images), bool)

    def fill(row: int) -> Span:
        picture = pictures.open(row)
        try:
            if picture.has_transparency_data and not _is_deep(picture):
                picture, invisible[row] = _laid_on(background, picture.convert("RGBA"))
            picture, span = _as_rgb(picture, ranges)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot use the image {pictures.names[row]} ({error}); remove it") from None
        images[row] = np.asarray(fit(picture, size)).transpose(2, 0, 1)
        return span

    def fill_chunk(start: int) -> list[Span]:
        return pixels.joined(map(fill, range(len(images))[start : start + _CHUNK]))

    with ThreadPoolExecutor() as pool:
        chunks = (pool.map if pictures.thread_safe else map)(fill_chunk, range(0, len(images), _CHUNK))
        spans = pixels.joined(span for chunk in chunks for span in chunk)
    return _Converted(images, spans, [pictures.names[row] for row in np.flatnonzero(invisible).tolist()])


def _is_deep(picture: Image.Image) -> bool:
    """Of more than 8 bits, which Pillow's own conversion clips at 255."""
    return picture.mode.startswith(("I", "F"))


def _laid_on(background: Background, picture: Image.Image) -> tuple[Image.Image, bool]:
    """Also whether that wipes out a shape which the picture has."""
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture).convert("RGB")
    return flat, bool(np.ptp(np.asarray(picture.getchannel("A"))) >= FAINT > np.ptp(np.asarray(flat)))


def _as_rgb(picture: Image.Image, ranges: dict[str, Range]) -> tuple[Image.Image, Span]:
    """Also the span of the pixels as they came. A type whose range is not yet known comes out black."""
    picture = picture if _is_deep(picture) else picture.convert("RGB")
    values = np.asarray(picture)
    span = Span.of(values)
    if span.dtype not in ranges:
        return Image.new("RGB", picture.size), span
    if ranges[span.dtype] == FULL_RANGES["uint16"]:  # the top byte, as Pillow takes of 16-bit colour
        picture = Image.fromarray((values // 256).astype(np.uint8)).convert("RGB")
    elif (span.dtype, ranges[span.dtype]) != ("uint8", FULL_RANGES["uint8"]):
        picture = Image.fromarray(pixels.to_bytes(values, ranges[span.dtype])).convert("RGB")
    return picture, span
