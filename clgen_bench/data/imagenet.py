"""Chosen ImageNet classes at 64x64, from the ImageNet64 batches or from an ImageNet folder tree."""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from clgen_bench.data import pictures
from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Fit, Size
from clgen_bench.data.formats import unpickle
from clgen_bench.data.layout import image_files
from clgen_bench.data.pixels import Stated
from clgen_bench.data.selection import Selection
from clgen_bench.errors import UserError
from clgen_bench.files import cache_path

SIZE = 64
HOW_TO_GET = (
    "ImageNet needs a registration: download ImageNet64 from https://image-net.org/download-images.php and give "
    "--data-dir the folder with train_data_batch_1 to _10 and val_data, or a tree with train/<WordNet id>/ "
    "and val/<WordNet id>/"
)
_BATCHES = [*(f"train_data_batch_{number}" for number in range(1, 11)), "val_data"]


class Synset(NamedTuple):
    name: str
    wordnet_id: str
    label: int
    """The supplement's label, one less than that in the ImageNet64 batches."""


def locate(data_dir: Path | None = None) -> Path | None:
    root = data_dir or cache_path("datasets", "imagenet")
    return root if _is_tree(root) or _batch(root, _BATCHES[0]) else None


def read_imagenet(data_dir: Path | None, synsets: Sequence[Synset], size: Size, fit: Fit | None) -> Dataset:
    """A tree's images come at `size`, and those of the batches as they are."""
    root = locate(data_dir)
    if root is None:
        raise UserError(f"ImageNet is not in {data_dir or 'the cache'}. {HOW_TO_GET}")
    key, classes = (str(root.resolve()), synsets), tuple(synset.name for synset in synsets)
    if _is_tree(root):
        listings = [[_synset_files(root / split, synset) for synset in synsets] for split in ("train", "val")]
        files = [file for listing in listings for files in listing for file in files]
        return cached((key, size, fit), files, lambda: Dataset.of(classes, *_read_tree(listings, root, size, fit)))
    found = {name: path for name in _BATCHES if (path := _batch(root, name))}
    if missing := [name for name in _BATCHES if name not in found]:
        raise UserError(f"{root} lacks {missing[0]}. {HOW_TO_GET}")
    *train, test = found.values()
    read = partial(_read_batches, synsets=synsets)
    return cached(key, [*train, test], lambda: Dataset(classes, read(train), read([test])))


def _is_tree(root: Path) -> bool:
    return any((root / "train").glob("n[0-9]*"))


def _batch(root: Path, name: str) -> Path | None:
    # The official archives unpack into folders such as Imagenet64_train_part1.
    patterns = (name, f"{name}.npz", f"*/{name}", f"*/{name}.npz")
    return next((path for pattern in patterns for path in sorted(root.glob(pattern)) if path.is_file()), None)


def _synset_files(split: Path, synset: Synset) -> list[str]:
    if not (split / synset.wordnet_id).is_dir():
        raise UserError(f"{split} lacks the folder {synset.wordnet_id} of class {synset.name!r}. {HOW_TO_GET}")
    return image_files(split / synset.wordnet_id)


def _read_tree(listings: list[list[list[str]]], root: Path, size: Size, fit: Fit | None) -> list[Split]:
    """ImageNet64 scales the whole picture, by a box filter."""
    splits = [pictures.Pictures.in_files([file for files in listing for file in files]) for listing in listings]
    labels = [np.arange(len(listing)).repeat([len(files) for files in listing]) for listing in listings]
    stated = Stated((0, 255), "white", fit or "stretch")
    return list(map(Split, pictures.read(splits, size, stated, root, Image.Resampling.BOX), labels))


def _read_batches(paths: list[Path], synsets: Sequence[Synset]) -> Split:
    parts = [_read_batch(path, synsets) for path in paths]
    return Split(
        Selection.join([Selection.of(part.images) for part in parts]), np.concatenate([part.labels for part in parts])
    )


def _read_batch(path: Path, synsets: Sequence[Synset]) -> Split:
    index = np.full(1001, -1)
    index[[synset.label + 1 for synset in synsets]] = np.arange(len(synsets))
    try:
        with path.open("rb") as file:
            batch = np.load(file) if path.suffix == ".npz" else unpickle(file)
            labels = index[np.asarray(batch["labels"])]
            return Split(batch["data"].reshape(len(labels), 3, SIZE, SIZE)[labels >= 0], labels[labels >= 0])
    except (pickle.UnpicklingError, BadZipFile, EOFError, LookupError, ValueError) as error:
        raise UserError(f"{path} is damaged or is not an ImageNet64 batch ({error}). {HOW_TO_GET}") from None
