"""A dataset from an .npz file."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from clgen_bench.data.arrays import Pair, from_pairs
from clgen_bench.data.dataset import Dataset, require_within_limit
from clgen_bench.data.decoded import cached
from clgen_bench.data.pixels import Stated
from clgen_bench.data.split_names import SplitName
from clgen_bench.errors import UserError, unknown

Names = Sequence[str]
"""Those of a split's images and of its labels."""
_IMAGES = {"x", "data", "image", "images", "imgs"}
_LABELS = {"y", "label", "labels", "target", "targets"}


def read_npz(path: Path, size: int, stated: Stated, train: Names | None, test: Names | None) -> Dataset:
    if not path.is_file():
        raise UserError(f"there is no file {path}; dataset.path is relative to the benchmark file")
    key = (str(path), size, stated, train, test)
    return cached(key, [path], lambda: from_pairs(_pairs(path, train, test), size, stated, str(path)))


def _pairs(path: Path, train: Names | None, test: Names | None) -> list[Pair]:
    try:
        with ZipFile(path) as archive:
            require_within_limit(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path) as saved:
            splits = [train or _named("train", saved, path), *([test] if test else [])]
            if not train and not test:
                splits += _evident_test(saved, splits[0], path)
            if absent := [name for names in splits for name in names if name not in saved]:
                raise unknown(f"array in {path}:", absent[0], saved)
            return [(np.asarray(saved[images]), np.asarray(saved[labels])) for images, labels in splits]
    except UserError:
        raise
    except Exception as error:  # a damaged archive fails in zipfile, in zlib or in parsing an array's header
        raise UserError(f"cannot read {path} as an .npz file of plain arrays: {error}") from None


def _evident_test(saved: NpzFile, train: Names, path: Path) -> list[Names]:
    """The test arrays, or else the validation arrays. None only if no other array could be test images."""
    splits = {SplitName.of(name).split for name in saved}
    if "test" in splits:
        return [_named("test", saved, path)]
    found = [_named("validation", saved, path)] if "validation" in splits else []
    others = set(saved).difference(train, *found)
    if any(_shape(saved, name)[1:] == _shape(saved, train[0])[1:] for name in others):
        raise _unclear(saved, path)
    return found


def _named(split: str, saved: NpzFile, path: Path) -> Names:
    usual = [f"x_{split}", f"y_{split}"]
    if all(name in saved for name in usual):
        return usual
    images, labels = (
        [name for name in saved if SplitName.of(name) in {(split, word) for word in words}]
        for words in (_IMAGES, _LABELS)
    )
    if len(images) != 1 or len(labels) != 1:
        raise _unclear(saved, path)
    return [*images, *labels]


def _shape(saved: NpzFile, name: str) -> tuple[int, ...]:
    try:
        return np.shape(saved[name])
    except ValueError:  # pickled, as a list of class names often is
        return ()


def _unclear(saved: NpzFile, path: Path) -> UserError:
    return UserError(
        f"cannot tell which arrays of {path} ({', '.join(saved)}) are the splits; under dataset, name them with "
        "train: [IMAGES, LABELS] and test: [IMAGES, LABELS]. With train alone a fifth is held out"
    )
