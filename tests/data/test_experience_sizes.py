import json
from pathlib import Path

import numpy as np
import pytest

from clgen_bench import UserError, load_benchmark


def test_load_benchmark_takes_sizes_of_its_own(tiny):
    benchmark = load_benchmark(tiny, 2, classes_per_experience=(4, 1, 1))
    assert [sorted(each.classes_in_this_experience) for each in benchmark.train_stream] == [[0, 1, 2, 3], [4], [5]]
    assert load_benchmark(tiny, classes_per_experience=3).sizes == [3, 3]
    with pytest.raises(UserError, match="a list that sums to 6"):
        load_benchmark(tiny, classes_per_experience=[4, 1])


@pytest.mark.usefixtures("no_figures")
def test_unlike_sizes_get_separate_folders_and_tables(cli, tiny):
    for sizes in ([], ["--set", "classes_per_experience=[4,1,1]"]):
        assert not cli("run", "--benchmark", tiny, "--strategy", "finetune", "--profile", "smoke", *sizes).code
    records = [json.loads(file.read_text()) for file in Path("results/runs").rglob("run.json")]
    assert sorted(list(map(len, record["experiences"])) for record in records) == [[2, 2, 2], [4, 1, 1]]
    tables = cli("report", "results/runs").out
    assert "3 x 2 classes" in tables and "4+1+1 classes" in tables


def test_export_and_import_agree_on_the_sizes(cli, tiny):
    sizes = ["--set", "classes_per_experience=[5,1]"]
    assert not cli("data", "export", tiny, "--out", "data", *sizes).code
    about = json.loads(Path("data/benchmark.json").read_text())
    assert [list(map(len, each)) for each in (about["experiences"], *about["orders"])] == [[5, 1]] * 3
    for number in (1, 2):
        (folder := Path(f"outputs/experience-{number}")).mkdir(parents=True)
        np.save(folder / "scores.npy", np.eye(6)[np.load("data/test.npz")["labels"]])
    command = ["import", "outputs", "--benchmark", tiny, "--name", "oracle", "--fid", "none", "--out", "run"]
    assert "experience-3" in cli(*command).err
    assert not cli(*command, *sizes).code
    assert json.loads(Path("run/run.json").read_text())["experiences"] == about["experiences"]
