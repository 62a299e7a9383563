"""A picture of any mode, depth and size -> bytes. Each worker process imports this, so it needs no torch."""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from clgen_bench.data import pixels
from clgen_bench.data.fitting import Fit, Size, fitted, share_in_crop
from clgen_bench.data.pixels import FAINT, FULL_RANGES, Background, Range, Span
from clgen_bench.errors import UserError

Item = tuple[object, str | bytes | np.ndarray | Image.Image]
"""What an error calls a picture, and the picture: a file's path, a file's content, or its pixels."""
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


class Recipe(NamedTuple):
    size: Size
    fit: Fit
    resampling: Image.Resampling
    margin: Background
    background: Background
    ranges: dict[str, Range]


class Converted(NamedTuple):
    images: np.ndarray
    spans: list[Span]
    invisible: list[object]
    """The pictures that cannot be told from the background."""
    shares: list[float]
    """How much of each picture a crop keeps."""


def convert(items: Sequence[Item], recipe: Recipe) -> Converted:
    done = Converted(np.empty((len(items), 3, *recipe.size), np.uint8), [], [], [])
    for image, (name, source) in zip(done.images, items, strict=True):
        picture = Image.fromarray(source) if isinstance(source, np.ndarray) else source
        picture = picture if isinstance(picture, Image.Image) else _decode(name, picture)
        try:
            if picture.has_transparency_data and not _is_deep(picture):
                picture, invisible = _laid_on(recipe.background, picture.convert("RGBA"))
                done.invisible.extend([name] * invisible)
            picture, span = _as_rgb(picture, recipe.ranges)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot use the image {name} ({error}); remove it") from None
        done.spans.append(span)
        done.shares.append(share_in_crop(picture, recipe.size))
        picture = fitted(picture, recipe.size, recipe.fit, recipe.margin, recipe.resampling)
        image[:] = np.frombuffer(picture.tobytes(), np.uint8).reshape(*recipe.size, 3).transpose(2, 0, 1)
    return done._replace(spans=pixels.joined(done.spans))


def _decode(name: object, file: str | bytes) -> Image.Image:
    try:
        with Image.open(BytesIO(file) if isinstance(file, bytes) else file) as picture:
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
        raise UserError(f"cannot read the image {name} ({error}); convert it to PNG or remove it") from None


def _is_deep(picture: Image.Image) -> bool:
    """Of more than 8 bits, which Pillow's own conversion clips at 255."""
    return picture.mode.startswith(("I", "F"))


def _laid_on(background: Background, picture: Image.Image) -> tuple[Image.Image, bool]:
    """Also whether that wipes out a shape which the picture has."""
    flat = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture).convert("RGB")
    return flat, bool(np.ptp(np.asarray(picture.getchannel("A"))) >= FAINT > np.ptp(np.asarray(flat)))


def _as_rgb(picture: Image.Image, ranges: dict[str, Range]) -> tuple[Image.Image, Span]:
    """Also the span of the pixels as they came. A type whose range is not yet known comes out black."""
    picture = picture if _is_deep(picture) or picture.mode == "RGB" else picture.convert("RGB")
    if not _is_deep(picture) and ranges.get("uint8") == FULL_RANGES["uint8"]:  # the usual case needs no array
        lows, highs = zip(*picture.getextrema(), strict=True)
        return picture, Span("uint8", min(lows), max(highs))
    values = np.asarray(picture)
    span = Span.of(values)
    if span.dtype not in ranges:
        return Image.new("RGB", picture.size), span
    if ranges[span.dtype] == FULL_RANGES["uint16"]:  # the top byte, as Pillow takes of 16-bit colour
        picture = Image.fromarray((values // 256).astype(np.uint8)).convert("RGB")
    else:
        picture = Image.fromarray(pixels.to_bytes(values, ranges[span.dtype])).convert("RGB")
    return picture, span
