"""Files that are either whole or absent, and the user's cache."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, TypeVar
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

PARTIAL_SUFFIX = ".partial"
_SILENT_SECONDS = 10

T = TypeVar("T")
log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path, writer: str = "") -> Iterator[BinaryIO]:
    """Write `path` atomically. The caller holds a lock that keeps other writers out, or is a `writer` of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + writer + PARTIAL_SUFFIX)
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


@contextmanager
def lock_for(path: Path) -> Iterator[None]:
    """Held while making `path`, so that parallel processes take turns and fill a cache once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(path.name + ".lock"))
    try:
        held = lock.acquire(timeout=_SILENT_SECONDS)
    except Timeout:
        log.info("waiting for another process, which is making %s", path)
        held = lock.acquire()
    with held:
        yield


def read_or_make(
    path: Path, read: Callable[[BinaryIO], T | None], make: Callable[[], T], save: Callable[[BinaryIO, T], object]
) -> T:
    """An entry of the cache. The cache only saves time, so it may be read-only, damaged, or deleted at any moment."""

    def stored() -> T | None:
        with suppress(Exception), path.open("rb") as file:
            return read(file)
        return None

    if (value := stored()) is not None:
        return value
    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(lock_for(path))
            for left in path.parent.glob(f"{path.name}.*{PARTIAL_SUFFIX}"):  # by a writer that was killed
                left.unlink()
        if (value := stored()) is not None:
            return value
        value = make()
        try:
            # Deleting the cache deletes the lock too, and then another process may be writing.
            with replacing(path, writer=f".{uuid4().hex}") as file:
                save(file, value)
        except OSError as error:
            log.debug("not cached: %s", error)
    # What is read may be a map of the file, which other processes share.
    return value if (shared := stored()) is None else shared


def safe_name(text: str) -> str:
    """`text` as one harmless component of a path."""
    return re.sub(r"[^\w.+-]+", "_", text).lstrip(".-")[:100] or "_"


def unused_name(pattern: str) -> Path:
    """`pattern` with the first number that names no file."""
    return next(path for number in count(1) if not (path := Path(pattern.format(number))).exists())
