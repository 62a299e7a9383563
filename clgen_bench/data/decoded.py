"""The cache of decoded datasets."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.files import cache_path, read_or_make

_READING = 3
"""Goes up whenever files come to be read differently, so that nothing decoded the old way is used."""


def cached(key: object, files: list[Path], decode: Callable[[], Dataset]) -> Dataset:
    """`decode()`, done again only when one of `files` has come, gone or changed."""
    stats = ((str(file), file.stat()) for file in files)
    stamp = _digest([_READING, *((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats)])

    def read(file: BinaryIO) -> Dataset | None:
        with np.load(file) as saved:
            if saved["stamp"] != stamp:
                return None
            train, test = Split(saved["x_train"], saved["y_train"]), Split(saved["x_test"], saved["y_test"])
            return Dataset(tuple(saved["classes"].tolist()), train, test, bool(saved["held_out"]))

    def write(file: BinaryIO, data: Dataset) -> None:
        np.savez(
            file,
            stamp=stamp,
            classes=data.classes,
            held_out=data.held_out,
            x_train=data.train.images,
            y_train=data.train.labels,
            x_test=data.test.images,
            y_test=data.test.labels,
        )

    return read_or_make(cache_path("decoded", f"{_digest(key)}.npz"), read, decode, write)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
