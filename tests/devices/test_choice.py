"""Machines that are not as they should be, and sweeps on those that are not like this one."""

import multiprocessing
import runpy
import signal
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from clgen_bench import UserError, load_results
from clgen_bench.devices.choice import choose_device
from clgen_bench.devices.hardware import hardware_name, has_bfloat16
from clgen_bench.devices.simulation import simulated_gpu
from clgen_bench.runs import signals
from clgen_bench.sweeps import workers
from clgen_bench.sweeps.grid import Sweep
from clgen_bench.sweeps.sweep import checked_cells

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver"
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be"


@pytest.fixture
def command(cli, tiny):
    return lambda name, *more: cli(name, "--benchmark", tiny, "--strategy", "finetune", "--profile", "smoke", *more)


@pytest.fixture
def inherited_gpu(monkeypatch):
    """A simulated one, which a sweep's workers inherit."""
    if torch.cuda.is_available():
        pytest.skip("a process that has used a real GPU cannot fork")
    monkeypatch.setattr(workers, "_context", lambda: multiprocessing.get_context("fork"))
    with simulated_gpu():
        yield


@pytest.mark.parametrize("name", ["run", "sweep"])
@pytest.mark.parametrize(
    ("failing", "error", "words"),
    [
        ("torch.cuda.init", OLD_DRIVER, "too old (found version 12020). Install a build"),
        ("torch.nn.functional.conv2d", NO_KERNELS, "execution on the device. Install a build"),
        ("torch.nn.functional.conv2d", "CUDA error: out of memory", "out of memory. Wait for"),
    ],
)
def test_auto_stops_at_a_gpu_that_does_not_work(inherited_gpu, command, monkeypatch, name, failing, error, words):
    with monkeypatch.context() as broken:
        broken.setattr(failing, Mock(side_effect=RuntimeError(error)))
        result = command(name)
        assert choose_device("cpu").type == "cpu"
    assert result.code == 2
    assert words in result.err
    assert "--device cpu" in result.err
    assert not Path("results").exists()


def test_a_cpu_build_beside_a_gpu_is_noticed_unless_the_gpu_is_hidden(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UserError, match="no CUDA GPU"):
        choose_device("cuda")
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla V100'\n")
    Path("nvidia-smi").chmod(0o755)
    with pytest.raises(UserError, match="a build for the CPU alone"):
        choose_device("auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto").type == "cpu"


@pytest.mark.parametrize(("name", "words"), [("cuda:99", "cuda:0"), ("gpu", "called cuda"), ("mps", "needs a Mac")])
def test_a_device_that_is_not_there_is_refused(gpu, monkeypatch, name, words):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match=words):
        choose_device(name)


def test_an_older_torch_knows_the_processor_too(monkeypatch):
    cpu = torch.device("cpu")
    maker, bfloat16 = hardware_name(cpu).split()[0], has_bfloat16(cpu)
    older = {name: value for name, value in vars(torch.cpu).items() if name != "get_capabilities"}
    monkeypatch.setattr(torch, "cpu", SimpleNamespace(**older))
    assert has_bfloat16(cpu) == bfloat16
    assert maker in hardware_name(cpu) or not Path("/proc/cpuinfo").exists()


@pytest.mark.usefixtures("no_figures")
def test_several_runs_share_one_gpu(inherited_gpu, command, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    result = command("sweep", "--seed", "0,1", "--jobs", 2, "--set", "iterations=1")
    assert "training on cuda:0, 2 at a time" in result.err
    assert len(load_results("results")) == 2
    assert all('"device": "cuda"' in file.read_text() for file in Path().rglob("run.json"))


def test_a_mac_spawns_its_workers(tiny, monkeypatch):
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        context = workers._context()
    assert context.get_start_method() == "spawn"
    monkeypatch.setattr(workers, "_context", lambda: context)
    sweep = Sweep(benchmark=tiny, strategy="finetune", profile="smoke")
    [(cell, _)] = checked_cells(sweep, sweep.requests())
    assert workers.run_here([cell], "cpu", 1, Mock()) == {}
    assert cell.folder.read_record()["status"] == "finished"


@pytest.mark.parametrize("name", ["run", "sweep"])
def test_windows_is_refused_in_a_sentence(command, monkeypatch, name):
    monkeypatch.delattr(signal, "SIGUSR2")
    runpy.run_path(signals.__file__)  # the rest of the package must still import
    result = command(name)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "WSL" in result.err
