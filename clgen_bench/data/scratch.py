"""Room for arrays: memory for small ones, and a mapped file for large ones."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from clgen_bench.errors import UserError
from clgen_bench.files import cache_path

LARGE = 256 * 2**20
"""Images of this many bytes or more are never copied into the process's own memory."""
_CHUNK_VALUES = 2**21
_MOVE_THE_CACHE = "set CLGEN_BENCH_CACHE to a writable folder on a larger disk"


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


def is_large(size: int) -> bool:
    return size >= LARGE


def chunks(array: Shaped) -> Iterator[slice]:
    """Rows few enough that a copy of them costs no memory to speak of."""
    step = max(1, _CHUNK_VALUES // max(1, math.prod(array.shape[1:])))
    return (slice(start, start + step) for start in range(0, array.shape[0], step))


def allocate(shape: Sequence[int], dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Like `np.empty`. A large array's file has no name, so it goes when the array does, even in a crash."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not is_large(size):
        return np.empty(shape, dtype)
    folder = _folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            if hasattr(os, "posix_fallocate"):  # or a disk that fills up would kill the process with SIGBUS
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "r+", shape=tuple(shape)))
    except OSError as error:
        raise UserError(
            f"cannot keep {_gib(size)} of images in {folder}: {error.strerror}; {_MOVE_THE_CACHE}"
        ) from None


def copied(array: np.ndarray) -> np.ndarray:
    copy = allocate(array.shape, array.dtype)
    copy[...] = array
    return copy


def require_disk_space(size: int, origin: object) -> None:
    """For `size` bytes of images twice: as they are decoded, and as the cache keeps them."""
    if is_large(size) and 2 * size > (free := shutil.disk_usage(folder := _folder()).free):
        raise UserError(
            f"{origin} needs {_gib(2 * size)} of disk while it is decoded, and {folder} has {_gib(free)} free; "
            f"use fewer images or a smaller image_size, or {_MOVE_THE_CACHE}"
        )


def _folder() -> Path:
    """The cache if it can be written, since the system's temporary folder is often small or kept in memory."""
    with suppress(OSError):
        cache_path().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_path()).close()
        return cache_path()
    return Path(tempfile.gettempdir())


def _gib(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
