"""Files that are either whole or absent, and the user's cache."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from platformdirs import user_cache_path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write `path` atomically. The caller holds a lock that keeps other writers out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def cache_path(*parts: str) -> Path:
    return Path(os.environ.get("CLGEN_BENCH_CACHE") or user_cache_path("clgen-bench"), *parts)


def lock_for(path: Path) -> FileLock:
    """Held while making `path`, so that parallel processes take turns and fill a cache once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(path.name + ".lock"))


def safe_name(text: str) -> str:
    """`text` as one harmless component of a path."""
    return re.sub(r"[^\w.+-]+", "_", text).lstrip(".-")[:100] or "_"


def unused_name(pattern: str) -> Path:
    """`pattern` with the first number that names no file."""
    return next(path for number in count(1) if not (path := Path(pattern.format(number))).exists())
