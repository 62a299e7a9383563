"""A dataset from arrays: an .npz file, pairs in memory, or torch datasets."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from PIL import Image

from clgen_bench.data import pictures
from clgen_bench.data.dataset import Dataset, Split, cached, require_within_limit
from clgen_bench.data.folder import sorted_classes
from clgen_bench.errors import UserError

Pair = tuple[np.ndarray, np.ndarray]
Range = tuple[float, float]
_CHUNK = 1024


def read_npz(path: Path, size: int, pixel_range: Range | None) -> Dataset:
    def decode() -> Dataset:
        with ZipFile(path) as archive:
            require_within_limit(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path) as saved:
            splits = ["train", "test"] if {"x_test", "y_test"} & set(saved) else ["train"]
            if missing := [key for split in splits for key in (f"x_{split}", f"y_{split}") if key not in saved]:
                raise UserError(f"{path} has no array {missing[0]}; it holds {', '.join(saved)}")
            pairs = [(saved[f"x_{split}"], saved[f"y_{split}"]) for split in splits]
        return from_pairs(pairs, size, pixel_range, str(path))

    try:
        return cached((str(path), size, pixel_range), [path], decode)
    except (OSError, BadZipFile, ValueError) as error:
        raise UserError(f"cannot read {path} as an .npz file of plain arrays: {error}") from None


def as_pair(data: Any, size: int) -> Pair:
    """From (images, labels), or from a torch dataset whose items begin with those two."""
    if isinstance(data, tuple | list) and len(data) == 2:
        return np.asarray(data[0]), np.asarray(data[1])
    require_within_limit(len(data) * 3 * size**2, "the dataset")
    images, labels = [], []
    for row in range(len(data)):
        image, label, *_ = data[row]
        images.append(pictures.square(image, size) if isinstance(image, Image.Image) else np.asarray(image))
        labels.append(np.asarray(label))
        if images[-1].shape != images[0].shape:
            raise UserError(f"image {row} has shape {images[-1].shape} and image 0 {images[0].shape}; resize them")
    return np.stack(images), np.stack(labels)


def from_pairs(pairs: Sequence[Pair], size: int, pixel_range: Range | None, origin: str) -> Dataset:
    """The training pair, then the test pair if there is one."""
    images = [_channels_first(x, origin) for x, _ in pairs]
    names = [_label_names(y, len(x), origin) for x, y in pairs]
    require_within_limit(sum(len(x) * (1 if x.shape[1] == 1 else 3) * size**2 for x in images), origin)
    pixel_range = _checked_range(images, pixel_range, origin)
    classes = sorted_classes({name for split in names for name in split})
    index = {name: label for label, name in enumerate(classes)}
    splits = [
        Split(_scaled(_to_bytes(x, pixel_range), size), np.array([index[name] for name in y], np.int64))
        for x, y in zip(images, names, strict=True)
    ]
    train, *test = pictures.without_spare_channels(splits)
    if test and test[0].images.shape[1] != train.images.shape[1]:
        raise UserError(f"{origin}: one split is grey and the other in colour; save both alike")
    return Dataset.of(classes, train, test[0] if test else None)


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


def _label_names(labels: np.ndarray, count: int, origin: str) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise UserError(f"{origin}: {count} images have labels of shape {labels.shape}; give one label for each")
    if labels.dtype.kind == "f":
        if not np.isfinite(labels).all() or (labels % 1).any():
            raise UserError(f"{origin}: some labels are not whole numbers; give integers or names")
        labels = labels.astype(np.int64)
    return [unicodedata.normalize("NFC", name) for name in labels.ravel().astype(str).tolist()]


def _chunks(images: np.ndarray) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, len(images), _CHUNK))


def _checked_range(splits: list[np.ndarray], stated: Range | None, origin: str) -> Range:
    spans = [(float(images.min()), float(images.max())) for images in splits]
    if not np.isfinite(spans).all():
        raise UserError(f"{origin}: some pixels are NaN or infinite; remove those images")
    described = " and ".join(f"[{low:g}, {high:g}]" for low, high in spans)
    if stated:
        if any(low < stated[0] or high > stated[1] for low, high in spans):
            raise UserError(f"{origin}: pixels span {described}, outside the pixel_range {list(stated)}")
        return stated
    evident = {_evident_range(images, *span) for images, span in zip(splits, spans, strict=True)}
    if len(evident) == 1 and (only := evident.pop()):
        return only
    raise UserError(f"{origin}: pixels span {described}, so their range is unclear; set pixel_range: [black, white]")


def _evident_range(images: np.ndarray, low: float, high: float) -> Range | None:
    """A usual range that the pixels fill well enough to rule out the others."""
    if images.dtype == np.uint8 and high > 1:
        return (0, 255)
    if low >= 0 and 0.75 <= high <= 1:
        return (0, 1)
    if -1 <= low <= -0.75 and 0.75 <= high <= 1:
        return (-1, 1)
    if low >= 0 and 191 <= high <= 255 and not any((images[rows] % 1).any() for rows in _chunks(images)):
        return (0, 255)
    if images.dtype == np.uint16 and high >= 0.75 * 65535:
        return (0, 65535)
    return None


def _to_bytes(images: np.ndarray, pixel_range: Range) -> np.ndarray:
    black, white = pixel_range
    if images.dtype == np.uint8 and pixel_range == (0, 255):
        return np.ascontiguousarray(images)
    result = np.empty(images.shape, np.uint8)
    for rows in _chunks(images):
        result[rows] = np.rint((images[rows].astype(np.float32) - black) * (255 / (white - black)))
    return result


def _scaled(images: np.ndarray, size: int) -> np.ndarray:
    if images.shape[1:] in ((1, size, size), (3, size, size)):
        return images

    def convert(row: int) -> np.ndarray:
        image = images[row]
        return pictures.square(Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)), size)

    scaled = pictures.stack(range(len(images)), size, convert)
    return np.ascontiguousarray(scaled[:, :1]) if images.shape[1] == 1 else scaled
