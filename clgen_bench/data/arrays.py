"""A dataset from images in memory: pairs of arrays, Pillow's pictures, or torch datasets."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from clgen_bench.data import pictures, pixels
from clgen_bench.data.dataset import Dataset, Split, require_within_limit, without_spare_channels
from clgen_bench.data.labels import label_names, sorted_classes
from clgen_bench.data.pictures import Pictures
from clgen_bench.data.pixels import Span, Stated
from clgen_bench.errors import UserError

Pair = tuple[np.ndarray | Pictures, Any]
"""A split's images and labels."""


def as_pair(data: Any, size: int) -> Pair:
    """From (images, labels), or from a torch dataset whose items begin with those two."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return _as_images(data[0]), data[1]
    require_within_limit(len(data) * 3 * size**2, "the dataset")
    labels: list[Any] = [None] * len(data)

    def image(row: int) -> Any:
        """Notes the label on the way, since fetching an item may mean decoding a file."""
        image, label, *_ = data[row]
        labels[row] = np.asarray(label)[()]
        return image

    rows = range(len(data))
    if rows and isinstance(image(0), Image.Image):
        return Pictures(rows, image, thread_safe=False), labels
    return _as_images(list(map(image, rows))), labels


def _as_images(images: Any) -> np.ndarray | Pictures:
    if hasattr(images, "shape") and len(images.shape) > 1:
        return np.asarray(images)
    images = list(images)
    if images and all(isinstance(image, Image.Image) for image in images):
        # NumPy would take a palette's indices for pixels. 16-bit pictures of one size are plain numbers, though.
        if {(image.mode, image.size) for image in images} != {("I;16", images[0].size)}:
            return Pictures(range(len(images)), images.__getitem__, thread_safe=False)
    elif any(isinstance(image, Image.Image) for image in images):
        raise UserError("some images are Pillow's and some are arrays; give them all alike")
    images = list(map(np.asarray, images))
    for row, image in enumerate(images):
        if image.shape != images[0].shape:
            raise UserError(f"image {row} has shape {image.shape} and image 0 {images[0].shape}; resize them")
    return np.array(images)


def from_pairs(pairs: Sequence[Pair], size: int, stated: Stated, origin: str) -> Dataset:
    """The training pair, then the test pair if there is one."""
    sources = [x if isinstance(x, Pictures) else _channels_first(x, origin) for x, _ in pairs]
    planes = (3 * len(x.names) if isinstance(x, Pictures) else len(x) * min(x.shape[1], 3) for x in sources)
    require_within_limit(sum(planes) * size**2, origin)
    images: list[np.ndarray] = []
    for kind, alike in groupby(sources, type):
        read: Any = pictures.read if kind is Pictures else _read_arrays
        images += read(list(alike), size, stated, origin)

    names = [label_names(np.asarray(y), len(x), origin) for x, (_, y) in zip(images, pairs, strict=True)]
    classes = sorted_classes({name for split in names for name in split}, origin)
    index = {name: label for label, name in enumerate(classes)}
    labels = [np.array([index[name] for name in split], np.int64) for split in names]
    splits = without_spare_channels(list(map(Split, images, labels)))
    if splits[0].images.shape[1] != splits[-1].images.shape[1]:
        raise UserError(f"{origin}: one split is grey and the other in colour; save both alike")
    return Dataset.of(classes, *splits)


def _channels_first(images: np.ndarray, origin: str) -> np.ndarray:
    if images.size and images.dtype.kind in "buif":
        if images.ndim == 3:
            return images[:, None]
        if images.ndim == 4 and (images.shape[1] in (1, 3, 4)) != (images.shape[3] in (1, 3, 4)):
            return images if images.shape[1] in (1, 3, 4) else images.transpose(0, 3, 1, 2)
    raise UserError(
        f"{origin}: cannot tell the layout of {images.dtype} images of shape {images.shape}; "
        "give numbers shaped (count, height, width), with 1, 3 or 4 channels after the count or last"
    )


def _read_arrays(splits: list[np.ndarray], size: int, stated: Stated, origin: str) -> list[np.ndarray]:
    try:
        ranges = pixels.ranges(list(map(Span.of, splits)), stated.pixel_range, origin)
    except ValueError as error:
        raise UserError(f"{origin}: {error}; remove those images") from None
    splits = [pixels.to_bytes(images, ranges[images.dtype.name]) for images in splits]
    if all(images.shape[1:] in ((1, size, size), (3, size, size)) for images in splits):
        return splits
    scaled = pictures.read(list(map(_as_pictures, splits)), size, stated._replace(pixel_range=(0, 255)), origin)
    return [
        np.ascontiguousarray(new[:, :1]) if old.shape[1] == 1 else new for old, new in zip(splits, scaled, strict=True)
    ]


def _as_pictures(images: np.ndarray) -> Pictures:
    channels_last = images[:, 0] if images.shape[1] == 1 else images.transpose(0, 2, 3, 1)
    return Pictures(range(len(images)), lambda row: Image.fromarray(channels_last[row]))
