import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clgen_bench import UserError, run
from clgen_bench.runs.plan import Request, make_plan
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row, summarise
from clgen_strategies.finetune import Finetune
from tests.runs.processes import USER_STRATEGY
from tests.support import assert_same_run, write_benchmark

REUSED = "reusing the finished run in results/runs/tiny/finetune/smoke-order1-seed0; --restart trains it again\n"


def smoke(tiny, strategy="finetune"):
    return "run", "--benchmark", tiny, "--strategy", strategy, "--profile", "smoke"


def stamps(folder):
    return {
        file: file.stat().st_mtime_ns for file in Path(folder).rglob("*") if file.name != ".lock" and file.is_file()
    }


def test_the_folder_and_the_closing_table(tiny, cli, small_fid):
    Path("settings.yaml").write_text(json.dumps({"fid": small_fid, "iterations": 9, "lr": 1e-3}))
    result = cli(*smoke(tiny, "introgan"), "--config", "settings.yaml", "--set", "iterations=7", "--order", 2)
    folder = RunFolder(Path(result.out.splitlines()[-1]))
    assert folder.path.match("results/runs/tiny/introgan/smoke-order2-seed0-????????")
    assert "ta_fid[timm:test_resnet]" in result.out
    assert "experience 3/3" in result.err
    assert "\x1b" not in result.out + result.err
    assert len(folder.own_files()) == 3 + 2 * 3

    record, rows = folder.read_record(), folder.read_rows()
    assert (record["format"], record["status"]) == (2, "finished")
    assert (record["config"]["iterations"], record["config"]["lr"], record["config"]["class_order"][0]) == (
        7,
        1e-3,
        "fox",
    )
    assert record["summary"] == summarise(rows, record["fid_variant"]) | {
        name: record["summary"][name] for name in ("train_seconds", "train_flops")
    }
    assert record["fid_definitions"][record["fid_variant"]]["samples"] == 6
    assert max(row.iteration for row in rows) == 7
    assert torch.load(folder.checkpoint_file, weights_only=True)["experiences_done"] == 3


def test_one_seed_gives_one_result_in_two_processes_and_another_seed_another(tiny, cli):
    arguments = [sys.executable, "-m", "clgen_bench", *smoke(tiny, "introgan"), "--out", "there"]
    other = subprocess.run(
        arguments, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True, check=True
    )
    assert "Warning" not in other.stderr
    here, reseeded = (run(tiny, "introgan", profile="smoke", seed=seed) for seed in (0, 1))
    assert_same_run("there", here.path)
    assert here.read_record()["experiences"] == reseeded.read_record()["experiences"]
    assert here.model_file(1).read_bytes() != reseeded.model_file(1).read_bytes()


def test_a_finished_run_is_only_printed_again(tiny, cli):
    first = cli(*smoke(tiny))
    before = stamps("results")
    assert cli(*smoke(tiny), "--set", "iterations=4") == (0, first.out, REUSED)
    assert stamps("results") == before


def test_other_settings_data_or_code_are_refused_with_the_difference(cli, tmp_path):
    benchmark = write_benchmark(tmp_path)
    Path("mine.py").write_text(USER_STRATEGY)
    arguments = (*smoke(benchmark, "mine.py:Mine"), "--out", "run")
    assert cli(*arguments).code == 0
    before = stamps("run")

    assert "lr is 0.0002 there, 0.001 here" in cli(*arguments, "--set", "lr=1e-3").err
    Path("mine.py").write_text(USER_STRATEGY.replace("[-3:]", "[-4:]"))
    result = cli(*arguments)
    assert result.code == 2
    assert [line[0] for line in result.err.splitlines() if "self.history[" in line] == ["-", "+"]
    benchmark.write_text(benchmark.read_text().replace("experience: 2", "experience: 3"))
    assert "[2, 2, 2] there, [3, 3] here" in cli(*arguments).err
    assert stamps("run") == before


def test_restart_removes_only_the_runs_own_files_and_only_if_the_new_run_is_valid(tiny, cli):
    cli(*smoke(tiny, "introgan"), "--out", "run")
    mine = [Path("run/notes.txt"), Path("run/samples/favourite.png"), Path("run/models/experience-1.safetensors.bak")]
    for file in mine:
        file.write_text("mine")
    assert cli(*smoke(tiny, "introgan"), "--out", "run", "--restart", "--fid", "timm:nothing").code == 2
    assert Path("run/samples/experience-1.png").exists()
    assert cli(*smoke(tiny), "--out", "run", "--restart").code == 0
    assert not Path("run/samples/experience-1.png").exists()
    assert all(file.read_text() == "mine" for file in mine)


@pytest.mark.parametrize("name", ["metrics.csv", "checkpoint.pt", "run.json"])
def test_another_programs_files_are_never_overwritten(tiny, cli, name):
    Path(name).write_text("{}")
    assert cli(*smoke(tiny), "--out", ".", "--restart").code == 2
    assert Path(name).read_text() == "{}"


def test_a_run_from_before_a_setting_existed_counts_as_having_its_default(tiny):
    class Later(Finetune):
        profiles = {"smoke": {"noise": 0.5}}

    for strategy in (Finetune, Later):
        folder = run(tiny, strategy, profile="smoke", out=strategy.__name__)
        record = folder.read_record()
        del record["config"]["noise"]
        folder.write_record(record)
    assert run(tiny, Finetune, profile="smoke", out="Finetune").summary
    with pytest.raises(UserError, match=r"noise is 0\.0 there, 0\.5 here"):
        run(tiny, Later, profile="smoke", out="Later")


def test_a_benchmarks_name_stays_inside_the_runs_folder(tmp_path):
    plan = make_plan(Request(write_benchmark(tmp_path, name="../../x y"), "finetune"))
    assert plan.default_folder() == Path("results/runs/_.._x_y/finetune/fast-order1-seed0")


def test_later_layers_win_and_a_strategys_own_budget_is_flagged(tmp_path):
    class Greedy(Finetune):
        profiles = {"smoke": {"iterations": 6, "lr": 0.3}, "smoke/28": {"lr": 0.4}, "smoke/32": {"lr": 0.5}}

    benchmark = write_benchmark(tmp_path)
    benchmark.write_text(benchmark.read_text() + "profiles: {smoke: {iterations: 5, lr: 2e-1, width: 3, shift: 2}}")
    record = run(benchmark, Greedy, profile="smoke", settings={"shift": 1}).read_record()
    assert [record["config"][key] for key in ("batch_size", "width", "iterations", "lr", "shift")] == [16, 3, 6, 0.4, 1]
    assert (record["budget"]["iterations"], record["departure"]) == (5, "iterations=6")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(min_size=1) | st.sampled_from(["=1+1", "'", "-1", "@x", "NA", "a,b\r\n", "'=", "+1"]),
    st.floats(allow_nan=False),
)
def test_any_class_name_survives_metrics_csv_and_is_no_formula(tmp_path, name, value):
    folder, rows = RunFolder(tmp_path), [Row(1, 2, "confusion", name, None, name, value)]
    folder.write_rows(rows)
    assert folder.read_rows() == rows
    assert "confusion,=" not in folder.metrics_file.read_text(encoding="utf-8")


def test_a_result_from_other_code_says_so(tiny, cli, monkeypatch):
    cli(*smoke(tiny))
    monkeypatch.setattr("clgen_bench.runs.earlier.code_version", lambda: "edited")
    assert "not this one" in cli(*smoke(tiny)).err
