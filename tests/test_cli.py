import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clgen_bench import run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--strategy", "introgn"], ["'introgn'", "did you mean 'introgan'"]),
        (["--benchmark", "fmnist"], ["'fmnist'", "did you mean 'fmnist-2cls'"]),
        (["--benchmark", "nowhere.yaml"], ["cannot read nowhere.yaml"]),
        (["--profile", "papr"], ["'papr'", "did you mean 'paper'"]),
        (["--order", "6"], ["order 6", "did you mean 2"]),
        (["--order", "one"], ["--order", "valid int"]),
        (["--seed", "-1"], ["seed -1", "is 0"]),
        (["--fid", "resnet"], ["'resnet'", "did you mean 'resnet18'"]),
        (["--device", "cdua"], ["'cdua'", "did you mean"]),
        (["--set", "iteration=5"], ["'iteration'", "did you mean 'iterations'"]),
        (["--set", "fid.sample=5"], ["'fid.sample'", "did you mean 'fid.samples'"]),
        (["--set", "iterations=0"], ["iterations=0", "greater than 0"]),
        (["--set", "fid.samples=1"], ["fid.samples=1", "equal to 2"]),
        (["--set", "lr=nan"], ["lr=nan", "finite"]),
        (["--set", "betas=[0.5,1]"], ["betas.1=1", "less than 1"]),
        (["--set", "selection=maxx"], ["selection 'maxx'", "did you mean 'max'"]),
        (["--set", "split=val"], ["split 'val'", "did you mean 'validation'"]),
        (["--set", "class_order=[ant,be]"], ["class 'be'", "did you mean 'bee'"]),
        (["--set", "lr"], ["KEY=VALUE"]),
        (["--strategy", "mine.py"], ["mine.py:MyStrategy"]),
        (["--strategy", "mine.py:Mine"], ["no Python file mine.py"]),
        (["--set", "fid.samples=100000000"], ["fid.samples", "200000"]),
        (["--set", "width=100000"], ["width", "512"]),
        (["--strategy", "slda", "--set", "cells=100"], ["at most 25000"]),
        (["--ordr", "1"], ["--ordr", "--order"]),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(tiny, cli, options, expected):
    result = cli("run", "--benchmark", tiny, "--strategy", "introgan", "--profile", "smoke", *options)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert [part for part in expected if part not in result.err] == []
    assert not Path("results").exists()


def test_a_mistake_that_shows_in_the_first_step_writes_nothing_either(tiny, cli):
    result = cli("run", "--benchmark", tiny, "--strategy", "subset", "--profile", "smoke", "--set", "budget_bytes=9")
    assert (result.code, Path("results").exists()) == (2, False)
    assert "budget_bytes must be at least" in result.err


def test_help_list_and_report_import_no_torch(tiny):
    run(tiny, "introgan", profile="smoke")
    code = (
        "import contextlib, sys, clgen_bench\n"
        "from clgen_bench.cli import main\n"
        "for arguments in (['--help'], ['run', '--help'], ['list'], ['report', 'results']):\n"
        "    with contextlib.suppress(SystemExit): main(arguments)\n"
        "assert len(clgen_bench.load_results('results')) == 1\n"
        "assert not {'torch', 'avalanche'} & sys.modules.keys()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert all(word in result.stdout for word in ("new-strategy", "IntroGAN (He et al. 2024)", "index.html"))


def test_list_says_what_data_is_missing_and_how_to_get_it(cli):
    lines = {
        line.split()[0]: line for line in cli("list", "benchmarks", "--data-dir", ".").out.splitlines() if line.strip()
    }
    assert "clgen-bench data fetch svhn" in lines["svhn-2cls"]
    assert "registration" in lines["dogs-10cls"]
    assert "60,000 training" in cli("data", "fetch", "fmnist-2cls").out


def test_list_settings_shows_each_profiles_value_and_the_meaning(cli):
    lines = {
        line.split()[0]: line.split()[1:]
        for line in cli("list", "settings", "introgan").out.splitlines()
        if line.strip()
    }
    assert lines["width"][:4] == ["20", "64", "4", "Channels"]
    assert lines["fid.extractor"][:3] == ["resnet18", "inception", "none"]
    assert lines["selection"][3] == "Which"


def test_data_show_counts_and_draws_each_class_and_overwrites_nothing(tiny, cli):
    lines = [line.split() for line in cli("data", "show", tiny).out.splitlines()]
    assert all(line in lines for line in (["5", "fox", "24", "8"], ["all", "144", "48"], ["tiny-1.png"]))
    assert "Copies of training images: 0 of the 48 test images." in map(" ".join, lines)
    grid = np.asarray(Image.open("tiny-1.png").convert("L"))
    for column in (170, -10):  # the first training image and the last test image; class c has a grey level of 24 c
        assert (grid[40::58, column] // 24).tolist() == [0, 1, 2, 3, 4, 5]

    Path("tiny-1.png").write_text("mine")
    assert cli("data", "show", tiny).out.endswith("tiny-2.png\n")
    assert cli("data", "show", tiny, "--out", "tiny-1.png").code == 2
    assert Path("tiny-1.png").read_text() == "mine"


def test_data_show_calls_a_held_out_fifth_that(tiny, cli):
    dataset = f"{{kind: npz, path: {Path(tiny).with_suffix('.npz')}, train: [x_train, y_train]}}"
    Path("b.yaml").write_text(f"dataset: {dataset}\nimage_size: 28\nclasses_per_experience: 2\n")
    lines = [line.split() for line in cli("data", "show", "b.yaml").out.splitlines()]
    assert all(line in lines for line in (["index", "class", "train", "held-out"], ["0", "ant", "19", "5"]))


def test_a_path_may_start_at_home_where_the_shell_leaves_the_tilde(cli, tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cli("data", "show", tiny, "--out=~/shown.png").code == 0
    assert (tmp_path / "shown.png").exists()
    assert f"no folder {tmp_path}/absent" in cli("data", "show", "cifar10-2cls", "--data-dir=~/absent").err
