"""Pictures of any mode and size -> square arrays of bytes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from clgen_bench.data.dataset import Split
from clgen_bench.errors import UserError

T = TypeVar("T")
_CHUNK = 512


def to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range")
    if picture.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def square(picture: Image.Image, size: int) -> np.ndarray:
    """The largest central square, scaled to (3, size, size)."""
    picture = to_rgb(picture)
    if picture.size != (size, size):
        picture = ImageOps.fit(picture, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(picture).transpose(2, 0, 1)


def decode(path: Path, convert: Callable[[Image.Image], np.ndarray]) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            # A camera's MPO is a JPEG with a preview attached.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise ValueError("it has several frames")
            ImageOps.exif_transpose(picture, in_place=True)
            return convert(picture)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"cannot read the image {path} ({error}); convert it to PNG or remove it") from None


def stack(items: Sequence[T], size: int, convert: Callable[[T], np.ndarray]) -> np.ndarray:
    """Convert on all cores, straight into the one array."""
    images = np.empty((len(items), 3, size, size), np.uint8)

    def fill(start: int) -> None:
        for row in range(start, min(start + _CHUNK, len(items))):
            images[row] = convert(items[row])

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, len(items), _CHUNK)))
    return images


def without_spare_channels(splits: list[Split]) -> list[Split]:
    """One channel if no image has any colour, however the images were saved."""
    chunks = (split.images[start : start + _CHUNK] for split in splits for start in range(0, len(split.images), _CHUNK))
    if any((chunk != chunk[:, :1]).any() for chunk in chunks):
        return splits
    return [Split(np.ascontiguousarray(split.images[:, :1]), split.labels) for split in splits]
