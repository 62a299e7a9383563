"""A dataset from a folder with one subfolder for each class."""

from functools import partial
from pathlib import Path

import numpy as np

from clgen_bench.data import pictures
from clgen_bench.data.dataset import Dataset, Split, without_spare_channels
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Size
from clgen_bench.data.labels import class_name, sorted_classes
from clgen_bench.data.layout import HOW_TO_STATE, entries, image_files, split_folders
from clgen_bench.data.pixels import Stated
from clgen_bench.errors import UserError

Listing = dict[str, list[str]]


def read_folder(root: Path, size: Size, stated: Stated, train: str | None, test: str | None) -> Dataset:
    if not root.is_dir():
        raise UserError(f"there is no folder {root}; dataset.path is relative to the benchmark file")
    folders = split_folders(root, train, test)
    listings = list(map(_classes, folders))
    if odd := listings[0].keys() ^ listings[-1].keys():
        present, absent = folders if min(odd) in listings[0] else folders[::-1]
        raise UserError(f"class {min(odd)!r} is in {present} but not in {absent}; add or remove it, or {HOW_TO_STATE}")
    files = [file for listing in listings for files in listing.values() for file in files]
    return cached((folders, size, stated), files, partial(_decode, listings, size, stated, root))


def _classes(folder: Path) -> Listing:
    inside = entries(folder)
    if not any(entry.is_dir() for entry in inside):
        raise UserError(f"{folder} has no class folders; give each class a folder of its images, or {HOW_TO_STATE}")
    listing: Listing = {}
    for entry in inside:
        if not entry.is_dir():
            raise UserError(f"{entry} is in no class; move it into a class's folder or remove it")
        name = class_name(entry.name, folder)
        if name in listing:
            raise UserError(f"{folder} has two folders for the class {name!r}; merge them")
        listing[name] = image_files(entry)
        if not listing[name]:
            raise UserError(f"class {name!r} has no images in {entry}; add some or remove the folder")
    return listing


def _decode(listings: list[Listing], size: Size, stated: Stated, root: Path) -> Dataset:
    classes = sorted_classes(listings[0], root)
    files = [[file for name in classes for file in listing[name]] for listing in listings]
    labels = [np.arange(len(classes)).repeat([len(listing[name]) for name in classes]) for listing in listings]
    images = pictures.read(list(map(pictures.Pictures.in_files, files)), size, stated, root)
    return Dataset.of(classes, *map(Split, without_spare_channels(images), labels))
