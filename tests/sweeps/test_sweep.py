import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import load_results, run
from clgen_bench.config.parsing import flatten
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.runs.plan import make_plan
from clgen_bench.runs.storage import Checkpoint
from clgen_bench.sweeps.grid import read_sweep
from clgen_bench.sweeps.workers import Slot, share_out
from tests.runs.test_resume import interrupted
from tests.support import ROOT, assert_same_run, wait_until

FAULTY = """
import os, signal
from clgen_strategies.finetune import Finetune

class Faulty(Finetune):
    def end(self):
        if self.classes == 6 and self.seed == 0:
            raise ZeroDivisionError("a bug")
        if self.classes == 6 and self.seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_sweep_runs_the_product_survives_failures_and_reports(tiny, cli, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    Path("sub").mkdir()
    Path("sub/faulty.py").write_text(FAULTY)
    Path("sub/sweep.yaml").write_text(
        f"benchmark: {tiny}\nstrategy: [finetune, faulty.py:Faulty]\nprofile: smoke\nseed: 0, 1, 2\nout: runs\n"
    )
    result = cli("sweep", "sub/sweep.yaml", "--jobs", 2)
    assert result.code == 1
    assert "2 of 6 runs failed" in result.err
    assert "seed 0: ZeroDivisionError: a bug" in result.err
    assert "seed 1: its process was killed by signal 9" in result.err
    assert Path("sub/runs/report-sweep/index.html").exists()
    assert_same_run(run(tiny, "finetune", profile="smoke", seed=2).path, "sub/runs/tiny/finetune/smoke-order1-seed2")
    assert "6 runs, 4 of them finished" in cli("sweep", "sub/sweep.yaml").out


@pytest.mark.usefixtures("no_figures")
def test_a_sweep_resumes_what_run_began(tiny, cli):
    Path("settings.yaml").write_text("{iterations: 10, evaluations: 5, average: 0.9, decay: 0.5, shift: 1}")
    arguments = ("sweep", "--benchmark", tiny, "--strategy", "er", "--profile", "smoke", "--config", "settings.yaml")
    folder = cli(*arguments, "--dry-run").out.split()[-1]
    interrupted(tiny, "er", "after_update", 14, out=folder)
    assert "to resume" in cli(*arguments, "--dry-run").out
    assert cli(*arguments).code == 0
    assert len(load_results("results")) == 1


def test_a_dry_run_lists_the_cells_and_writes_nothing(tiny, cli):
    options = ("--order", "all", "--seed", "0,1,1", "--vary", "lr=1e-3,2e-3", "--vary", "betas=[0,0.9]")
    result = cli("sweep", "--benchmark", tiny, "--strategy", "er,dgr", "--profile", "smoke", *options, "--dry-run")
    assert result.out.count(" new ") == 2 * 2 * 2 * 2
    assert "dgr order 2 seed 1 lr=2e-3" in result.out
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strategy", "er,introgn"], "did you mean 'introgan'"),
        (["--strategy", "er,finetune", "--set", "exemplars=5"], "finetune order 1 seed 0: unknown setting 'exemplars'"),
        (["--strategy", "er", "--vary", "lr=1e-3,-1"], "lr=-1 is not valid"),
        (["--strategy", "er", "--vary", "lr=1,2", "--set", "lr=3"], "both set and varied"),
        (["--strategy", "er", "--order", "1,3"], "unknown order 3"),
        (["--strategy", "er,dgr", "--fid", "timm:resnet81"], "unknown timm model"),
        (["--strategy", "er", "--set", "slurm.partiton=gpu"], "did you mean 'slurm.partition'"),
        ([], "strategy is missing"),
    ],
)
def test_every_cell_is_checked_before_any_starts(tiny, cli, options, message):
    result = cli("sweep", "--benchmark", tiny, "--profile", "smoke", *options)
    assert result.code == 2
    assert message in result.err
    assert not Path("results").exists()


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 16), st.integers(1, 4))
def test_jobs_share_the_gpus_evenly_and_never_outnumber_the_cores(jobs, runs, cores, gpus):
    devices = [f"cuda:{index}" for index in range(gpus)]
    slots = share_out(jobs, runs, devices, cores)
    assert len(slots) == min(jobs, runs, cores) <= sum(slot.threads for slot in slots) <= cores
    loads = [sum(slot.device == device for slot in slots) for device in devices]
    assert max(loads) - min(loads) <= 1


def test_cores_are_shared_out_whole():
    assert share_out(2, 9, ["cpu"], 8) == [Slot("cpu", 4)] * 2
    assert share_out(2, 1, ["cpu"], 8) == [Slot("cpu", 8)]
    assert share_out(8, 9, ["cuda:0"], 16) == [Slot("cuda:0", 2)] * 8


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGKILL"])
def test_stopping_a_sweep_saves_its_runs_and_leaves_no_worker(tiny, how, request):
    options = ["--strategy", "finetune", "--profile", "smoke", "--seed", "0,1,2", "--set", "iterations=1000000"]
    with Path("output.txt").open("w") as output:
        sweep = subprocess.Popen(
            [sys.executable, "-m", "clgen_bench", "sweep", "--benchmark", tiny, *options, "--jobs", "2"],
            env=os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "CLGEN_BENCH_CHECKPOINT_SECONDS": "0.5"},
            stderr=output,
            start_new_session=True,
        )
    request.addfinalizer(sweep.kill)  # or a failure here would leave it training
    wait_until(lambda: len(list(Path().rglob("checkpoint.pt"))) == min(2, os.cpu_count()))
    family = psutil.Process(sweep.pid).children(recursive=True)
    os.killpg(sweep.pid, signal.SIGINT) if how == "Ctrl-C" else sweep.kill()
    assert sweep.wait() == (130 if how == "Ctrl-C" else -9)
    wait_until(lambda: all(process.status() == "zombie" for process in psutil.wait_procs(family, 0.1)[1]), seconds=20)
    assert all(Checkpoint.load(file).midway for file in Path().rglob("checkpoint.pt"))
    assert "Traceback" not in Path("output.txt").read_text()


@pytest.mark.parametrize("file", sorted(ROOT.glob("benchmarks/sweeps/*.yaml")), ids=lambda file: file.name)
def test_the_shipped_sweeps_are_valid(file):
    from dataclasses import replace

    definition = find_benchmark("fmnist-2cls")
    requests = list(read_sweep(file, {}, {}, []).requests())
    plans = [
        make_plan(replace(request, benchmark=definition))
        for request in requests
        if request.benchmark == definition.name
    ]
    assert len({repr(flatten(plan.config)) for plan in plans}) == len(plans) > 1


def test_a_flag_overrides_what_the_file_varies():
    sweep = read_sweep(ROOT / "benchmarks/sweeps/table-4.yaml", {"benchmark": "fmnist-2cls"}, {"exemplars": 5}, [])
    assert [request.settings for request in sweep.requests()] == [{"selection": "min", "exemplars": 5}]


TUNING = """
benchmark: {}
profile: smoke
seed: [0, 1]
set: {{iterations: 20, lr: 1e-9}}
select: final_acc
strategy:
  - {{name: er, vary: {{lr: [1e-9, 1e-2, 1e30]}}, set: {{exemplars: 5}}}}
  - finetune
"""


def test_each_strategy_has_its_own_settings_and_flags_win_over_them(tiny):
    Path("tune.yaml").write_text(TUNING.format(tiny))

    def settings(flags, given):
        requests = read_sweep(Path("tune.yaml"), {"seed": "0"} | flags, given, []).requests()
        return [(each.strategy, each.settings["lr"], each.settings.get("exemplars")) for each in requests]

    assert settings({}, {}) == [("er", "1e-9", 5), ("er", "1e-2", 5), ("er", "1e30", 5), ("finetune", "1e-9", None)]
    assert settings({"strategy": "er"}, {"lr": 3}) == [("er", 3, 5)]


@pytest.mark.usefixtures("no_figures")
def test_only_the_best_validation_setting_meets_the_test_images(tiny, cli):
    Path("tune.yaml").write_text(TUNING.format(tiny))
    assert cli("sweep", "tune.yaml", "--dry-run").out.count("(validation)") == 6
    assert "no ta_fid to select by" in cli("sweep", "tune.yaml", "--select", "ta_fid").err
    result = cli("sweep", "tune.yaml")
    assert "2 of 10 runs failed" in result.err  # the rate that diverges
    runs = load_results("results")
    best = runs[runs.split == "validation"].groupby("lr").final_acc.mean().idxmax()
    assert (
        sorted(runs[runs.split == "test"][["strategy", "lr"]].values.tolist())
        == [["er", best]] * 2 + [["finetune", 1e-9]] * 2
    )
    assert best == 1e-2
    table = pd.read_csv("results/runs/report-tune/table.csv")
    assert table[["strategy", "split", "settings_tried"]].values.tolist() == [
        ["er", "test", 3],
        ["finetune", "test", 1],
    ]


def test_files_of_code_are_found_beside_the_sweep_file(tiny, tmp_path):
    Path("sub").mkdir()
    Path("sub/sweep.yaml").write_text(
        f"benchmark: {tiny}\nstrategy: [{{name: 'avalanche:Naive', vary: {{backbone: [nets.py:A, 'timm:b']}}}}]\n"
        "set: {extra_metrics: [mine.py:Metric]}"
    )
    first, second = read_sweep(Path("sub/sweep.yaml"), {}, {}, []).requests()
    assert first.settings == {
        "extra_metrics": [f"{tmp_path}/sub/mine.py:Metric"],
        "backbone": f"{tmp_path}/sub/nets.py:A",
    }
    assert (second.strategy, second.settings["backbone"]) == ("avalanche:Naive", "timm:b")
