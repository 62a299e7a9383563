"""A dataset from an .npz file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from clgen_bench.data.arrays import Pair, from_pairs
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Size
from clgen_bench.data.pixels import Stated
from clgen_bench.data.scratch import allocate, chunks, require_disk_space
from clgen_bench.data.split_names import SplitName
from clgen_bench.errors import UserError, unknown

Names = Sequence[str]
"""Those of a split's images and of its labels."""
_IMAGES = {"x", "data", "image", "images", "img", "imgs"}
_LABELS = {"y", "label", "labels", "target", "targets"}


def read_npz(path: Path, size: Size, stated: Stated, train: Names | None, test: Names | None) -> Dataset:
    if not path.is_file():
        raise UserError(f"there is no file {path}; dataset.path is relative to the benchmark file")
    key = (str(path), size, stated, train, test)
    return cached(key, [path], lambda: from_pairs(_pairs(path, train, test), size, stated, str(path)))


def _pairs(path: Path, train: Names | None, test: Names | None) -> list[Pair]:
    try:
        with ZipFile(path) as archive:
            saved = _Arrays(archive)
            splits = [train or _named("train", saved, path), *([test] if test else [])]
            if not train and not test:
                splits += _evident_test(saved, splits[0], path)
            if absent := [name for names in splits for name in names if name not in saved.members]:
                raise unknown(f"array in {path}:", absent[0], saved.members)
            require_disk_space(sum(saved.members[images].file_size for images, _ in splits), path)
            return [(saved.read(images), saved.read(labels)) for images, labels in splits]
    except UserError:
        raise
    except Exception as error:  # a damaged archive fails in zipfile, in zlib or in parsing an array's header
        raise UserError(f"cannot read {path} as an .npz file of plain arrays: {error}") from None


class _Arrays:
    """`np.load` would read a whole array into memory, even to tell its shape."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def shape(self, name: str) -> tuple[int, ...]:
        if not self.members[name].filename.endswith(".npy"):
            return ()
        with self.archive.open(self.members[name]) as file:
            return _header(file)[0]

    def read(self, name: str) -> np.ndarray:
        with self.archive.open(self.members[name]) as file:
            shape, fortran_order, dtype = _header(file)
            if dtype.hasobject:
                raise ValueError(f"{name} holds pickled objects")
            if file.tell() + math.prod(shape) * dtype.itemsize != self.members[name].file_size:
                raise ValueError(f"{name} does not have the size that its header says")
            values = allocate([math.prod(shape)], dtype)
            for rows in chunks(values):
                values[rows] = np.frombuffer(file.read(values[rows].nbytes), dtype)
        return values.reshape(shape, order="F" if fortran_order else "C")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)


def _evident_test(saved: _Arrays, train: Names, path: Path) -> list[Names]:
    """The test arrays, or else the validation arrays. None only if no other array could be test images."""
    splits = {SplitName.of(name).split for name in saved.members}
    if "test" in splits:
        return [_named("test", saved, path)]
    found = [_named("validation", saved, path)] if "validation" in splits else []
    others = set(saved.members).difference(train, *found)
    if any(saved.shape(name)[1:] == saved.shape(train[0])[1:] for name in others):
        raise _unclear(saved, path)
    return found


def _named(split: str, saved: _Arrays, path: Path) -> Names:
    usual = [f"x_{split}", f"y_{split}"]
    if all(name in saved.members for name in usual):
        return usual
    parsed = {name: SplitName.of(name) for name in saved.members}
    # Where no array says train, those that name no split are the training arrays, as in images and labels.
    wanted = None if split == "train" and all(each.split != "train" for each in parsed.values()) else split
    images, labels = (
        [name for name, each in parsed.items() if each.split == wanted and each.rest in words]
        for words in (_IMAGES, _LABELS)
    )
    if len(images) != 1 or len(labels) != 1:
        raise _unclear(saved, path)
    return [*images, *labels]


def _unclear(saved: _Arrays, path: Path) -> UserError:
    return UserError(
        f"cannot tell which arrays of {path} ({', '.join(saved.members)}) are the splits; under dataset, "
        "name them with train: [IMAGES, LABELS] and test: [IMAGES, LABELS]. With train alone a fifth is held out"
    )
