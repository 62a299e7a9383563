"""The files and environment variables that a function names and reads, such as a config file or pretrained weights."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePath
from types import FunctionType

from clgen_bench.runs.functions import attributes_used, names_used, strings_used

_READS = ("open", "load", "read", "genfromtxt", "fromfile", "safe_load")
_WRITES = ("save", "dump", "write", "to_csv", "to_json")
_WRITING_MODES = {"w", "a", "x", "wb", "ab", "xb", "wt", "at", "w+", "a+"}


def inputs(function: FunctionType) -> Iterator[tuple[str, str]]:
    """(what it is, its content's hash). A function that writes files is taken to name its outputs."""
    names, namespace = attributes_used(function.__code__), function.__globals__
    variables = (namespace.get(name) for name in names_used(function.__code__) if not name.startswith("__"))
    texts = [*strings_used(function.__code__), *(str(each) for each in variables if isinstance(each, str | PurePath))]
    if names & {"environ", "getenv"}:
        for name in dict.fromkeys(filter(os.environ.__contains__, texts)):
            yield f"the environment variable {name}", hashlib.sha256(os.fsencode(os.environ[name])).hexdigest()[:16]
    writes = _WRITING_MODES & set(texts) or any(name.startswith(_WRITES) for name in names)
    if not writes and any(name.startswith(_READS) for name in names):
        beside = Path(namespace.get("__file__") or "").parent
        for text in dict.fromkeys(texts):
            # Unlike Path.is_file, this takes any text.
            if file := next(filter(os.path.isfile, (Path(text), beside / text)), None):
                status = file.stat()
                yield f"the file {file.name}", _content_hash(file.resolve(), status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(64)
def _content_hash(file: Path, *times: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]
