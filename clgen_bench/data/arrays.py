"""A dataset from images in memory: pairs of arrays, Pillow's pictures, or torch datasets."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from clgen_bench.data import pictures, pixels
from clgen_bench.data.dataset import Dataset, Split, without_spare_channels
from clgen_bench.data.fitting import Fit, Size
from clgen_bench.data.labels import label_names, sorted_classes
from clgen_bench.data.pictures import Pictures
from clgen_bench.data.pixels import Span, Stated
from clgen_bench.data.scratch import allocate, copied, require_disk_space
from clgen_bench.errors import UserError

Pair = tuple[np.ndarray | Pictures, Any]
"""A split's images and labels."""


def as_pair(data: Any, size: Size) -> Pair:
    """From (images, labels), or from a torch dataset whose items begin with those two."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return _as_images(data[0]), data[1]
    require_disk_space(len(data) * 3 * size[0] * size[1], "the dataset")
    labels: list[Any] = [None] * len(data)

    def image(row: int) -> Any:
        """Notes the label on the way, since fetching an item may mean decoding a file."""
        image, label, *_ = data[row]
        labels[row] = np.asarray(label)[()]
        return image

    if labels and isinstance(image(0), Image.Image):
        return _one_at_a_time(len(data), image), labels
    return _stacked(len(data), image), labels


def _as_images(images: Any) -> np.ndarray | Pictures:
    if hasattr(images, "shape") and len(images.shape) > 1:
        array = np.asarray(images)
        return (
            copied(array) if array.dtype == np.uint8 else array
        )  # the caller may change it; other types are converted
    images = list(images)
    if images and all(isinstance(image, Image.Image) for image in images):
        # NumPy would take a palette's indices for pixels. 16-bit pictures of one size are plain numbers, though.
        if {(image.mode, image.size) for image in images} != {("I;16", images[0].size)}:
            return _one_at_a_time(len(images), images.__getitem__)
        images = list(map(np.asarray, images))
    return _stacked(len(images), images.__getitem__)


def _one_at_a_time(count: int, picture: Callable[[int], Image.Image]) -> Pictures:
    return Pictures(count, lambda: ((row, picture(row)) for row in range(count)), opened=True)


def _stacked(count: int, image_at: Callable[[int], Any]) -> np.ndarray:
    images = np.empty(0)
    for row in range(count):
        if isinstance(image := image_at(row), Image.Image):
            raise UserError("some images are Pillow's and some are arrays; give them all alike")
        image = np.asarray(image)
        if not row:
            images = allocate((count, *image.shape), image.dtype)
        if image.shape != images.shape[1:]:
            raise UserError(f"image {row} has shape {image.shape} and image 0 {images.shape[1:]}; resize them")
        if not np.can_cast(image.dtype, images.dtype):
            narrow, images = images[:row], allocate(images.shape, np.result_type(image, images))
            images[:row] = narrow
        images[row] = image
    return images


def from_pairs(pairs: Sequence[Pair], size: Size, stated: Stated, origin: str, order: Sequence[str] = ()) -> Dataset:
    """The training pair, then the test pair if there is one. `order` is that of the classes, if the data has one."""
    sources = [x if isinstance(x, Pictures) else _channels_first(x, origin) for x, _ in pairs]
    planes = (3 * len(x) if isinstance(x, Pictures) else len(x) * min(x.shape[1], 3) for x in sources)
    require_disk_space(sum(planes) * size[0] * size[1], origin)
    images: list[np.ndarray] = []
    for kind, alike in groupby(sources, type):
        read: Any = pictures.read if kind is Pictures else _read_arrays
        images += read(list(alike), size, stated, origin)

    names = [label_names(np.asarray(y), len(x), origin) for x, (_, y) in zip(images, pairs, strict=True)]
    classes = sorted_classes({name for split in names for name in split}, origin)
    classes = tuple(filter(set(classes).__contains__, order)) if order else classes
    index = {name: label for label, name in enumerate(classes)}
    labels = [np.array([index[name] for name in split], np.int64) for split in names]
    splits = list(map(Split, without_spare_channels(images), labels))
    if splits[0].images.shape[1] != splits[-1].images.shape[1]:
        raise UserError(f"{origin}: one split is grey and the other in colour; save both alike")
    return Dataset.of(classes, *splits)


def resized(data: Dataset, size: Size, fit: Fit | None, origin: str) -> Dataset:
    splits = [np.asarray(split.images) for split in (data.train, data.test)]
    train, test = _read_arrays(splits, size, Stated((0, 255), fit=fit), origin)
    return Dataset(data.classes, Split(train, data.train.labels), Split(test, data.test.labels), data.held_out)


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


def _read_arrays(splits: list[np.ndarray], size: Size, stated: Stated, origin: str) -> list[np.ndarray]:
    try:
        ranges = pixels.ranges(list(map(Span.of, splits)), stated.pixel_range, origin)
    except ValueError as error:
        raise UserError(f"{origin}: {error}; remove those images") from None
    splits = [pixels.to_bytes(images, ranges[images.dtype.name]) for images in splits]
    if all(images.shape[1:] in ((1, *size), (3, *size)) for images in splits):
        return splits
    scaled = pictures.read(list(map(_as_pictures, splits)), size, stated._replace(pixel_range=(0, 255)), origin)
    return [copied(new[:, :1]) if old.shape[1] == 1 else new for old, new in zip(splits, scaled, strict=True)]


def _as_pictures(images: np.ndarray) -> Pictures:
    channels_last = images[:, 0] if images.shape[1] == 1 else images.transpose(0, 2, 3, 1)
    return Pictures(len(images), lambda: enumerate(channels_last))
