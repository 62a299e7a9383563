"""The cache of decoded datasets. Entries are mapped into memory, so all processes share one copy."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.data.selection import in_chunks
from clgen_bench.files import cache_path, read_or_make

_READING = 4
"""Goes up whenever files come to be read differently, so that nothing decoded the old way is used."""


def cached(key: object, files: Iterable[Path | str], decode: Callable[[], Dataset]) -> Dataset:
    """`decode()`, done again only when one of `files` has come, gone or changed."""
    stats = ((str(file), os.stat(file)) for file in files)  # noqa: PTH116
    stamp = f"{_READING}-" + _digest((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats)

    def write(file: BinaryIO, data: Dataset) -> None:
        """A line of JSON, and then the labels and the images of each split."""
        splits = (data.train, data.test)
        about = {"stamp": stamp, "checksum": data.checksum, "classes": data.classes, "held_out": data.held_out}
        file.write(json.dumps(about | {"shapes": [split.images.shape for split in splits]}).encode() + b"\n")
        for split in splits:
            file.write(split.labels.astype("<i8").tobytes())
            file.writelines(part.data for part in in_chunks(split.images))

    def read(file: BinaryIO) -> Dataset | None:
        about = json.loads(file.readline())
        if about["stamp"] != stamp:
            return None
        offset, splits = file.tell(), []
        for shape in about["shapes"]:
            labels = np.memmap(file, "<i8", "r", offset, shape[0])
            images = np.memmap(file, np.uint8, "r", offset + labels.nbytes, tuple(shape))
            offset += labels.nbytes + images.nbytes
            if labels.max() >= len(about["classes"]):  # counting the classes of a damaged label could take all memory
                return None
            splits.append(Split(np.asarray(images), np.array(labels, np.int64)))
        data = Dataset(tuple(about["classes"]), splits[0], splits[1], about["held_out"])
        intact = data.checksum == about["checksum"] and data.test.images.shape[1:] == data.image_shape
        return data if intact else None

    return read_or_make(cache_path("decoded", f"{_digest([key])}.images"), read, decode, write)


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(repr(value).encode())
    return digest.hexdigest()[:32]
