"""The sizes that images may have, and the ways of fitting a picture to one."""

from typing import Literal

from PIL import Image, ImageOps

from clgen_bench.errors import UserError

Fit = Literal["crop", "pad", "stretch"]
Size = tuple[int, int]
"""Height and width."""
SMALLEST, LARGEST = 8, 256


def as_size(image_size: int | Size) -> Size:
    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    if min(height, width) < SMALLEST or max(height, width) > LARGEST:
        raise UserError(f"image_size {height}x{width} is out of range; each side is from {SMALLEST} to {LARGEST}")
    return height, width


def fitted(picture: Image.Image, size: Size, fit: Fit, margin: str, resampling: Image.Resampling) -> Image.Image:
    height, width = size
    if picture.size == (width, height):
        return picture
    if fit == "crop":
        return ImageOps.fit(picture, (width, height), resampling)
    if fit == "stretch":
        return picture.resize((width, height), resampling)
    # ImageOps.pad fails where a thin picture's short side rounds to nothing.
    scale = min(width / picture.width, height / picture.height)
    inner = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))), resampling)
    canvas = Image.new(picture.mode, (width, height), margin)
    canvas.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
    return canvas


def share_in_crop(picture: Image.Image, size: Size) -> float:
    across, down = picture.width * size[0], picture.height * size[1]
    return min(across, down) / max(across, down)
