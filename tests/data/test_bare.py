from pathlib import Path

import numpy as np
import pytest

from clgen_bench import UserError, load_benchmark
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.sweeps.grid import read_sweep
from tests.data.test_folder import write_folder
from tests.support import coded_images


def test_a_folder_runs_with_no_yaml_and_is_found_again_from_elsewhere(cli, tmp_path, monkeypatch):
    write_folder(tmp_path / "some/birds")
    assert not cli("run", "--benchmark", "some/birds/", "--strategy", "finetune", "--profile", "smoke").code
    (folder,) = tmp_path.glob("results/runs/birds/finetune/*/")
    sweep = read_sweep(None, {"benchmark": "some/birds,mnist-2cls", "strategy": "finetune"}, {}, [])
    assert sweep.benchmark == [str(tmp_path / "some/birds"), "mnist-2cls"]
    monkeypatch.chdir("some")
    assert FinishedRun(folder).benchmark(None, None).sizes == [2, 1]


@pytest.mark.parametrize(("classes", "sizes"), [(2, [1, 1]), (7, [3, 2, 2]), (10, [2] * 5), (102, [22, *[20] * 4])])
def test_any_number_of_classes_divides(classes, sizes):
    assert list(map(len, find_benchmark(".").experiences(list(map(str, range(classes))), 1))) == sizes


def test_medmnist_is_scored_on_its_test_split_and_its_other_tasks_are_refused():
    def save(images=lambda images: images[:, 0], labels=lambda labels: labels[:, None]):
        arrays = {}
        for split, count in (("train", 12), ("val", 4), ("test", 8)):
            own = np.arange(count, dtype=np.uint8) % 4
            arrays |= {f"{split}_images": images(coded_images(own, seed=count)), f"{split}_labels": labels(own)}
        np.savez_compressed("octmnist.npz", **arrays)

    save()
    assert load_benchmark("octmnist.npz").test_images(range(4)).labels.tolist() == [0, 1, 2, 3] * 2
    save(labels=lambda labels: np.eye(14)[labels])
    with pytest.raises(UserError, match="give one label for each"):
        load_benchmark("octmnist.npz")
    save(images=lambda images: images.repeat(28, 1))
    with pytest.raises(UserError, match="cannot tell the layout"):
        load_benchmark("octmnist.npz")


def test_what_a_path_cannot_say_is_named(tmp_path):
    with pytest.raises(UserError, match="no benchmark file or folder some/birds"):
        find_benchmark("some/birds")
    write_folder(tmp_path / "unclear", splits=["train", "b", "c"])
    with pytest.raises(UserError, match=r"give --benchmark a YAML file with dataset: \{kind: image-folder"):
        load_benchmark("unclear")
    Path("lone").mkdir()
    next(Path("unclear/b").iterdir()).rename("lone/images")
    with pytest.raises(UserError, match="only the class 'images'"):
        load_benchmark("lone")
