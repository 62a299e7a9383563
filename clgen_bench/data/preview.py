"""A dataset at a glance: its counts, and a picture of its images as the networks get them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.errors import UserError

GRID_CLASSES = 200
_TRAIN_COLUMNS, _TEST_COLUMNS = 10, 5
_GAP, _LINE, _MARGIN, _NAME_WIDTH = 2, 14, 20, 160
_PAPER = "#dde3ee"
"""Neither black nor white, so that the edges of any image show."""


def counts(data: Dataset) -> tuple[list[str], list[list[list[str]]]]:
    """A table's header, and its sections: the classes, and their totals."""
    train, test = (np.bincount(split.labels) for split in (data.train, data.test))
    rows = [[str(label), name, f"{train[label]:,}", f"{test[label]:,}"] for label, name in enumerate(data.classes)]
    return ["index", "class", "train", _test_name(data)], [rows, [["", "all", f"{train.sum():,}", f"{test.sum():,}"]]]


def facts(data: Dataset) -> list[str]:
    channels, height, width = data.image_shape
    copies, count = data.test_copies(), len(data.test.labels)
    held_out = "The data has no test split, so a fifth of each class is held out."
    return [
        f"The networks get {height}x{width} {'grey' if channels == 1 else 'colour'} images.",
        held_out if data.held_out else "The test images are the data's own; none is held out of the training images.",
        f"Copies of training images: {copies:,} of the {count:,} {_test_name(data)} images.",
        *([f"The picture shows the first {GRID_CLASSES} classes."] if len(data.classes) > GRID_CLASSES else []),
    ]


def write_grid(data: Dataset, path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UserError(f"the picture is a PNG, so end {path} with .png")
    picture = _grid(data)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            picture.save(file, "PNG")
    except FileExistsError:
        raise UserError(f"{path} exists; give --out another name") from None


def _grid(data: Dataset) -> Image.Image:
    """A row for each class. Small images are enlarged by repeating their pixels."""
    _, height, width = data.image_shape
    zoom, classes = max(1, 64 // max(height, width)), data.classes[:GRID_CLASSES]
    step, down = width * zoom + _GAP, max(height * zoom + _GAP, _LINE)
    test_left = _NAME_WIDTH + _TRAIN_COLUMNS * step + _MARGIN
    picture = Image.new("RGB", (test_left + _TEST_COLUMNS * step, _MARGIN + len(classes) * down), _PAPER)
    draw = ImageDraw.Draw(picture)

    def block(title: str, split: Split, columns: int, left: int) -> None:
        draw.text((left, 3), title, "black", font_size=12)
        ranks = split.shuffled_ranks()
        for row in np.flatnonzero((ranks < columns) & (split.labels < len(classes))):
            pixels = np.broadcast_to(split.images[row], (3, height, width)).transpose(1, 2, 0)
            corner = (left + int(ranks[row]) * step, _MARGIN + int(split.labels[row]) * down)
            picture.paste(Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1)), corner)

    for label, name in enumerate(classes):
        draw.text((4, _MARGIN + label * down + (down - _LINE) // 2), f"{label}  {name}", "black", font_size=12)
    block("train", data.train, _TRAIN_COLUMNS, _NAME_WIDTH)
    block(_test_name(data), data.test, _TEST_COLUMNS, test_left)
    return picture


def _test_name(data: Dataset) -> str:
    return "held-out" if data.held_out else "test"
