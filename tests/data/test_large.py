"""The paths that large data takes, here with every array counted as large."""

import copy
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clgen_bench import ImageSet, UserError, load_benchmark, run
from clgen_bench.data import conversion, pictures, scratch
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.selection import Selection
from tests.data.test_folder import read_folder, write_folder
from tests.support import assert_same_run, coded_pair, write_benchmark


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def count_as_large(monkeypatch, size=20_000):
    monkeypatch.setattr(scratch, "LARGE", size)
    monkeypatch.setattr(scratch, "_CHUNK_VALUES", 5000)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(0, 99))
def test_sets_that_refer_give_what_copies_give(counts, seed):
    random = torch.Generator().manual_seed(seed)
    parts = [torch.randint(256, (count, 3, 2, 4), dtype=torch.uint8, generator=random) for count in counts]
    rows = torch.randint(2 * sum(counts) + 7, (9,), generator=random)

    def results():
        joined = ImageSet.join(ImageSet(part, torch.arange(len(part))) for part in parts)
        whole = joined + joined.of_class(0).repeated(7) + joined
        found = [whole[rows], whole[rows[:1]], whole[1::2], whole[rows][:0], whole[2], copy.deepcopy(whole)]
        tensors = [tensor.tolist() for each in found for tensor in (each.images, each.labels)]
        return tensors, torch.cat([*whole.split(4)]).tolist(), whole.image(-1).tolist()

    expected = results()
    with pytest.MonkeyPatch.context() as patch:
        count_as_large(patch, 50)
        assert results() == expected


@pytest.mark.parametrize("strategy", ["introgan", "mergan-jtr", "avalanche:Naive"])
def test_a_run_is_the_same_whether_its_images_are_in_memory_or_on_disk(tiny, monkeypatch, strategy):
    run(tiny, strategy, profile="smoke", out="small")
    count_as_large(monkeypatch)
    run(tiny, strategy, profile="smoke", out="large")
    assert_same_run("small", "large")


def test_loading_and_dividing_large_data_copies_none_of_it_into_memory(cache, monkeypatch):
    images, labels = coded_pair([50] * 4, size=128, channels=3)
    np.savez_compressed("a.npz", images=images.transpose(0, 2, 3, 1), labels=labels)
    Path("a.yaml").write_text("dataset: {kind: npz, path: a.npz}\nimage_size: 128\nclasses_per_experience: 2")
    count_as_large(monkeypatch)
    tracemalloc.start()
    data = load_benchmark("a.yaml", split="validation", class_order=[3, 1]).train_images(range(2))
    pool = data + data.repeated(500)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(pool) == 572 and peak < images.nbytes / 5


def test_loads_map_the_one_file_in_the_cache_and_outlive_it(cache, tmp_path):
    first, second = (find_benchmark(write_benchmark(tmp_path)).load(), find_benchmark("tiny.yaml").load())
    (entry,) = cache.glob("decoded/*.images")
    assert {Path(data.train.images.base.filename) for data in (first, second)} == {entry}
    shutil.rmtree(cache)
    assert np.array_equal(first.train.images, np.load("tiny.npz")["x_train"])


def test_large_data_loads_without_a_cache_that_can_be_written(cache, tiny, monkeypatch):
    cache.write_text("a file, in which nobody can make a folder")
    count_as_large(monkeypatch)
    assert np.array_equal(find_benchmark(tiny).load().test.images, np.load(Path(tiny).with_suffix(".npz"))["x_test"])


def test_a_damaged_entry_is_decoded_again(cache, tiny):
    expected = find_benchmark(tiny).load().checksum
    (entry,) = cache.glob("decoded/*.images")
    whole = entry.read_bytes()
    labels = whole.index(b"\n") + 1
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (labels, labels + 4, len(whole) - 1)]
    for damaged in (*flipped, whole[:-1], b""):
        entry.write_bytes(damaged)
        assert find_benchmark(tiny).load().checksum == expected
        assert entry.read_bytes() == whole


def test_what_a_killed_writer_left_is_removed(cache, tiny):
    find_benchmark(tiny).load()
    (entry,) = cache.glob("decoded/*.images")
    left = entry.rename(f"{entry}.0123.partial")
    find_benchmark(tiny).load()
    assert entry.exists() and not left.exists()


def test_a_full_disk_is_named(cache, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(scratch.os, "posix_fallocate", full, raising=False)
    with pytest.raises(UserError, match="No space left on device; set CLGEN_BENCH_CACHE"):
        scratch.allocate((1024, 2**20))


def test_worker_processes_decode_alike_and_what_they_cannot_is_tried_here(tmp_path, monkeypatch):
    expected = read_folder(write_folder(tmp_path / "clean"), 32).checksum
    root = write_folder(tmp_path / "data")
    odd = sorted(root.rglob("*.png"))[4]
    known_here, decode = Image.open(odd).copy(), conversion._decode
    odd.write_text("a format that only this process knows")
    monkeypatch.setattr(
        conversion, "_decode", lambda name, file: known_here if file == str(odd) else decode(name, file)
    )
    monkeypatch.setattr(pictures, "_WORTH_PROCESSES", 1)
    monkeypatch.setattr(pictures, "_BATCH", 1)
    assert read_folder(root, 32).checksum == expected


def test_images_of_unlike_shapes_are_not_joined():
    with pytest.raises(ValueError, match="shapes"):
        Selection.join([Selection.of(np.zeros((1, channels, 2, 2))) for channels in (1, 3)])
