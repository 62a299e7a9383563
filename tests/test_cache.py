"""The cache only saves time: nothing that happens to it may stop a run or change a result."""

import errno
import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from filelock import FileLock

from clgen_bench import FidSettings, files
from clgen_bench.data import npz
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.metrics.extractors import Extractor
from tests.support import wait_until

IMAGES = torch.arange(2 * 28 * 28).reshape(2, 1, 28, 28).to(torch.uint8)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["decoded images", "features"])
def user(request, tiny, small_fid):
    """A call that goes through the cache, and the owner and name of the function whose work is cached."""
    if request.param == "decoded images":
        return lambda: find_benchmark(tiny).load().checksum, npz, "from_pairs"
    extractor = Extractor(FidSettings(**small_fid), torch.device("cpu"))
    return lambda: extractor.cached(IMAGES).tolist(), extractor, "_prepare"


def make_read_only(monkeypatch):
    """Permissions would not bind the superuser."""

    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    monkeypatch.setattr(files, "replacing", refuse)


def test_a_read_only_cache_gives_what_it_has(user, monkeypatch):
    call, *work = user
    expected = call()
    make_read_only(monkeypatch)
    monkeypatch.delattr(*work)
    assert call() == expected


def test_what_a_read_only_cache_lacks_is_computed(user, cache, monkeypatch):
    expected = user[0]()
    shutil.rmtree(cache)
    make_read_only(monkeypatch)
    assert user[0]() == expected


@pytest.mark.parametrize("while_writing", [False, True])
def test_the_cache_may_be_deleted_while_an_entry_is_made(user, cache, monkeypatch, while_writing):
    call, *work = user
    expected = call()
    shutil.rmtree(cache)
    owner, name = (files.os, "fsync") if while_writing else work
    original = getattr(owner, name)

    def after_deleting(*arguments):
        shutil.rmtree(cache)
        return original(*arguments)

    monkeypatch.setattr(owner, name, after_deleting)
    assert call() == expected


def test_a_long_wait_for_another_process_is_announced(cache, monkeypatch, caplog):
    monkeypatch.setattr(files, "_SILENT_SECONDS", 0.01)
    caplog.set_level("INFO", "clgen_bench.files")
    with ThreadPoolExecutor() as pool, files.lock_for(cache / "entry"):
        waiting = pool.submit(files.read_or_make, cache / "entry", io.BufferedReader.read, lambda: b"own", print)
        wait_until(lambda: "waiting for another process" in caplog.text, seconds=10)
        files.write(cache / "entry", b"shared")
    assert waiting.result() == b"shared"
