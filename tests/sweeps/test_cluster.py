"""What is refused before anything is submitted. `tests/slurm` has what needs a Slurm."""

from pathlib import Path

import pytest

from clgen_bench import UserError
from clgen_bench.sweeps.grid import read_sweep
from tests.support import ROOT


def slurm_settings(**given):
    settings = {f"slurm.{key}": value for key, value in given.items()}
    return read_sweep(None, {"benchmark": "fmnist-2cls", "strategy": "er"}, settings, []).slurm


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"gpu_type": "a100"}, "slurm.gpus=1"),
        ({"memory_per_gpu_gb": 8}, "needs a GPU"),
        ({"gpus": 1, "memory_gb": 8, "memory_per_gpu_gb": 8}, "drop one"),
        ({"qos": "long", "options": {"qos": "short"}}, "already gives qos"),
        ({"options": {"time": "1:00:00"}}, "set slurm.minutes"),
        ({"time": "1:00:00"}, "set slurm.minutes"),
        ({"minutes": "4:00:00"}, "a number of minutes"),
        ({"gpus": "a100:1"}, "slurm.gpu_type"),
        ({"memory_gb": "500M"}, "gigabytes"),
        ({"constraint": ["a100|v100"]}, "quotes"),
        ({"options": {"out": "file"}}, "the sweep decides"),
        ({"options": {"array": "0-9"}}, "the sweep decides"),
        ({"options": {"-p": "gpu"}}, "long name"),
        ({"account": "lab\ntouch file"}, "one line"),
        ({"options": {"comment": "a\ntouch file"}}, "one line"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, words):
    with pytest.raises(UserError, match=words):
        slurm_settings(**given)


@pytest.mark.parametrize("flags", [{}, {"slurm.cpus": 4}, {"slurm.options": {}}])
def test_a_files_settings_are_kept_beside_the_flags(flags):
    Path("sweep.yaml").write_text("{benchmark: fmnist-2cls, strategy: er, slurm: {qos: long, options: {nice: 5}}}")
    assert read_sweep(Path("sweep.yaml"), {}, flags, []).slurm.sbatch_options() == {"qos": "long", "nice": "5"}


def test_options_are_read_as_people_write_them():
    options = {"--mail-type": "END", "mem_per_cpu": "2G", "nice": 0, "exclusive": "true", "hold": "false"}
    expected = {"mail-type": "END", "mem-per-cpu": "2G", "nice": "0", "exclusive": True}
    assert slurm_settings(options=options).sbatch_options() == expected


@pytest.mark.parametrize(
    ("given", "device"),
    [
        ({"gpus": 1}, "cuda"),
        ({"options": {"gres": "tmp:9,gpu:v100:1"}}, "cuda"),
        ({"options": {"gpus-per-task": 1}}, "cuda"),
        ({"options": {"gres": "gpu:0"}}, "auto"),
        ({"options": {"gres": "tmp:9"}}, "auto"),
    ],
)
def test_a_job_that_has_a_gpu_must_use_it(given, device):
    assert slurm_settings(**given).device_for("auto", "fast") == device


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--device", "cuda"], "ask for none"), (["--profile", "paper"], "2 cores"), (["--device", "mps"], "Slurm")],
)
def test_a_sweep_without_the_gpu_that_it_needs_is_refused(cli, tiny, options, words):
    result = cli("sweep", "--benchmark", tiny, "--strategy", "finetune", "--slurm", *options)
    assert (result.code, words in result.err) == (2, True)
    assert not Path("results").exists()


@pytest.mark.parametrize("typed", [16, "16", "16G", "16 GB", "16gb"])
def test_memory_may_have_its_unit(typed):
    assert slurm_settings(memory_gb=typed).sbatch_options() == {"mem": "16G"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--device", "cdua"], "did you mean 'cuda'"),
        (["--device", "gpu"], "is called cuda"),
        (["--device", "cuda:1", "--slurm", "--set", "slurm.gpus=1"], "no cuda:1"),
    ],
)
def test_a_dry_run_checks_the_device(cli, tiny, options, words):
    result = cli("sweep", "--benchmark", tiny, "--strategy", "finetune", "--dry-run", *options)
    assert (result.code, words in result.err) == (2, True)


def test_a_paper_sweep_may_choose_the_cpu():
    assert slurm_settings().device_for("cpu", "paper") == "cpu"
    assert slurm_settings(cpus=32).device_for("auto", "paper") == "auto"


def test_the_supplements_sweeps_ask_for_a_gpu():
    sweeps = [read_sweep(file, {}, {}, []) for file in (ROOT / "benchmarks/sweeps").glob("table-*.yaml")]
    assert {sweep.slurm.device_for("auto", sweep.profile) for sweep in sweeps} == {"cuda"}
