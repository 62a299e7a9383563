import os

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run in two processes
if wait := os.environ.get("HF_HUB_ETAG_TIMEOUT"):  # the hub's client overflows on a wait of more than 24 days
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(wait), 10**6))

import sys
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple

import pytest
from hypothesis import settings

from clgen_bench.cli import main
from clgen_bench.config import registry
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.files import cache_path
from tests.support import on_device, write_benchmark

os.fsync = lambda descriptor: None  # no test can cut the power, and waiting for the disk is slow
_offered = cache(lambda group, path: entry_points(group=group))  # each search reads every installed package's list
registry.entry_points = lambda group: _offered(group, tuple(sys.path))
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """An empty cache, but for the datasets that the user has fetched."""
    datasets, empty = cache_path("datasets"), tmp_path_factory.mktemp("cache")
    if datasets.is_dir():
        (empty / "datasets").symlink_to(datasets)
    os.environ["CLGEN_BENCH_CACHE"] = str(empty)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A benchmark file: six classes, in three experiences."""
    return str(write_benchmark(tmp_path_factory.mktemp("tiny")))


@pytest.fixture(scope="session")
def fmnist():
    """The definition keeps its images, which take a second to read and check."""
    return find_benchmark("fmnist-2cls")


@pytest.fixture(scope="session")
def small_fid(tmp_path_factory):
    """FID settings with a tiny untrained extractor, which needs no download."""
    import timm
    import torch

    path = tmp_path_factory.mktemp("weights") / "extractor.pt"
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), path)
    return {"extractor": "timm:test_resnet", "weights": str(path), "samples": 6}


@pytest.fixture
def gpu():
    """The name of a real GPU if there is one, and otherwise of a simulated one."""
    with on_device("cuda") as name:
        yield name


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("clgen_bench.reports.writing._draw", lambda views: {})


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Outcome(stop.code, *capsys.readouterr())
        return Outcome(0, *capsys.readouterr())

    return call
