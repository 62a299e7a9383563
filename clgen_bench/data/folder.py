"""A dataset from a folder with one subfolder for each class."""

import unicodedata
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from clgen_bench.data import pictures
from clgen_bench.data.dataset import Dataset, Split, cached, require_within_limit
from clgen_bench.errors import UserError

# Any other file must decode: skipping one that we merely cannot read would lose data unseen.
_STRAY_NAMES = {"__macosx", "__pycache__", "@eadir", "icon\r"}
_STRAY_SUFFIXES = {".db", ".ini", ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".yml", ".xmp", ".py", ".ipynb"}

Listing = dict[str, list[Path]]


def read_folder(root: Path, size: int) -> Dataset:
    if not root.is_dir():
        raise UserError(f"there is no folder {root}; dataset.path is relative to the benchmark file")
    listings = [_classes(folder) for folder in _split_folders(root)]
    if odd := listings[0].keys() ^ listings[-1].keys():
        present, absent = ("train", "test") if min(odd) in listings[0] else ("test", "train")
        raise UserError(f"class {min(odd)!r} is in {root / present} but not in {root / absent}; add or remove it")
    files = [file for listing in listings for files in listing.values() for file in files]
    require_within_limit(len(files) * 3 * size**2, root)
    return cached((str(root), size), files, partial(_decode, listings, size))


def sorted_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, so that the class called 10 follows 9."""
    names = sorted(names)
    return tuple(sorted(names, key=int) if all(name.removeprefix("-").isdecimal() for name in names) else names)


def image_files(folder: Path) -> list[Path]:
    files = []
    for entry in _entries(folder):
        if entry.is_file():
            files.append(entry)
        elif entry.is_dir():
            files += image_files(entry)
        else:
            raise UserError(f"{entry} is a broken link or no ordinary file; mend or remove it")
    return files


def _entries(folder: Path) -> list[Path]:
    entries = [
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".")
        and entry.name.lower() not in _STRAY_NAMES
        and (entry.suffix.lower() not in _STRAY_SUFFIXES or entry.is_dir())
    ]
    return sorted(entries, key=lambda entry: (_text(entry.stem), entry.suffix))


def _text(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS stores accents decomposed


def _split_folders(root: Path) -> list[Path]:
    # A folder called "train" that holds only images is a class of vehicles.
    named = {entry.name.lower(): entry for entry in _entries(root) if entry.is_dir()}
    nested = {name for name in named.keys() & {"train", "test"} if any(map(Path.is_dir, _entries(named[name])))}
    if not nested:
        insides = [_entries(folder) for folder in named.values()]
        if (
            len(insides) > 1
            and all(map(Path.is_dir, chain(*insides)))
            and set.intersection(*({entry.name for entry in inside} for inside in insides))
        ):
            names = " and ".join(folder.name for folder in named.values())
            raise UserError(
                f"in {root}, {names} look like splits; call them train and test, or put classes' images under train/"
            )
        if named.keys() == {"train", "test"}:
            raise UserError(f"{named['train']} has no class folders; give each class a folder of its images")
        return [root]
    if "train" not in named:
        raise UserError(f"{root} has a test folder but no train folder")
    return [named[name] for name in ("train", "test") if name in named]


def _classes(folder: Path) -> Listing:
    listing: Listing = {}
    for entry in _entries(folder):
        if not entry.is_dir():
            raise UserError(f"{entry} is in no class; move it into a class's folder or remove it")
        if _text(entry.name) in listing:
            raise UserError(f"{folder} has two folders for the class {entry.name!r}; merge them")
        listing[_text(entry.name)] = image_files(entry)
        if not listing[_text(entry.name)]:
            raise UserError(f"class {entry.name!r} has no images in {entry}; add some or remove the folder")
    if not listing:
        raise UserError(f"{folder} has no class folders; give each class a folder of its images")
    return listing


def _decode(listings: list[Listing], size: int) -> Dataset:
    classes = sorted_classes(listings[0])
    convert = partial(pictures.decode, convert=partial(pictures.square, size=size))
    splits = []
    for listing in listings:
        files = [file for name in classes for file in listing[name]]
        labels = np.repeat(np.arange(len(classes)), [len(listing[name]) for name in classes])
        splits.append(Split(pictures.stack(files, size, convert), labels))
    train, *test = pictures.without_spare_channels(splits)
    return Dataset.of(classes, train, test[0] if test else None)
