"""Models out, results in."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clgen_bench import UserError, load_results, load_run, run, score
from clgen_bench.data.exchange import folder_name
from tests.runs.processes import flags
from tests.support import NAMES, coded_definition, coded_pair

LEARNT = {"iterations": 30, "lr": 3e-3}


def test_a_loaded_run_predicts_as_it_was_measured_and_draws(tiny):
    folder = run(tiny, "introgan", profile="smoke", order=2, settings=LEARNT)
    state = torch.get_rng_state()
    model = load_run(str(folder.path))
    assert torch.equal(state, torch.get_rng_state())
    images, names = coded_pair([8] * 6, seed=1)
    predicted = model.predict(images)
    assert 100 * np.mean(np.array(model.classes)[predicted] == names) == pytest.approx(folder.summary["final_acc"])
    for same in (images / 127.5 - 1, images[:, 0], images.transpose(0, 2, 3, 1), torch.from_numpy(images)):
        assert torch.equal(model.predict(same), predicted)
    assert torch.equal(model.sample(["fox", "bee"], seed=1), model.sample(torch.arange(2), seed=1))
    assert not torch.equal(model.sample([0]), model.sample([0]))
    assert load_run(folder, experience=1).classes == ["fox", "bee"]
    for mistake, message in (
        (lambda: model.predict(images[..., :20]), "must have shape"),
        (lambda: model.predict(images * 1.0), r"\[-1, 1\]"),
        (lambda: model.sample([6]), "from 0 to 5"),
        (lambda: load_run(folder, experience=0), "1 to 3"),
    ):
        with pytest.raises(UserError, match=message):
            mistake()


def test_a_run_on_data_in_memory_is_scored_from_python(small_fid):
    folder = run(coded_definition(), "introgan", profile="smoke")
    with pytest.raises(UserError, match="define_benchmark"):
        score(folder, settings={"fid": small_fid})
    scores = score(folder, settings={"fid": small_fid}, benchmark=coded_definition())
    assert load_results(folder.path).filter(like="final_fid[").values.item() == pytest.approx(scores["final_fid"])
    assert scores["final_real"] == 24


def test_sample_writes_a_file_an_image_in_class_folders(tiny, cli):
    folder = run(tiny, "introgan", profile="smoke").path
    assert cli("sample", folder, "--out", "drawn/", "-n", 20, "--experience", 2).code == 0
    assert {each.name: len(list(each.iterdir())) for each in Path("drawn").iterdir()} == dict.fromkeys(NAMES[:4], 5)
    assert Image.open(next(Path("drawn/ant").iterdir())).size == (28, 28)
    assert "exists already" in cli("sample", folder, "--out", "drawn").err
    assert "unknown class" in cli("sample", folder, "--out", "more", "--class", "fox", "--experience", 1).err
    assert sorted(each.name for each in Path().iterdir()) == ["drawn", "results"]


@given(st.text(min_size=1) | st.sampled_from(["..", ".", "a/b", "a%2Fb", "C:"]), st.text(min_size=1))
def test_a_class_has_a_harmless_folder_of_its_own(name, other):
    assert Path("root", folder_name(name)).parts == ("root", folder_name(name))
    assert not folder_name(name).startswith(".")
    assert (folder_name(name) == folder_name(other)) == (name == other)


@pytest.mark.parametrize("strategy", ["introgan", "dgr", "er"])
@pytest.mark.usefixtures("no_figures")
def test_an_exported_run_imports_to_the_same_final_scores(tiny, cli, small_fid, strategy):
    ours = run(tiny, strategy, profile="smoke", order=2, settings=LEARNT | {"fid": small_fid}, out="runs/ours")
    assert cli("export", ours.path, "--out", "outputs").code == 0
    options = flags(iterations=30, **{f"fid.{key}": value for key, value in small_fid.items()})
    arguments = (
        "import",
        "outputs",
        "--benchmark",
        tiny,
        "--name",
        "theirs",
        "--profile",
        "smoke",
        "--order",
        2,
        *options,
    )
    assert cli(*arguments, "--out", "runs/theirs").code == 0
    summary = json.loads(Path("runs/theirs/run.json").read_text())["summary"]
    same = ["final_acc", "avg_acc", "forgetting", *(["final_fid", "ta_fid"] if strategy != "er" else [])]
    assert [summary[name] for name in same] == pytest.approx([ours.summary[name] for name in same], rel=1e-6)
    assert [summary[name] for name in ("ta_acc", "state_bytes", "train_seconds")] == [None] * 3
    assert "give import the --order" in cli(*arguments, "--order", 1).err
    assert "holds a run already" in cli(*arguments, "--out", "runs/theirs").err
    table = cli("report", "runs").out
    assert (table.count("3 x 2 classes"), "mported" in table) == (1, True)


def test_other_code_can_work_from_the_exported_data_alone(tiny, cli):
    assert cli("data", "export", tiny, "--order", 2, "--out", "data").code == 0
    about, train, test = (
        json.loads(Path("data/benchmark.json").read_text()),
        np.load("data/train.npz"),
        np.load("data/test.npz"),
    )
    assert (about["classes"][:2], len(about["orders"])) == (["fox", "bee"], 2)
    means = np.array([train["images"][train["labels"] == label].mean() for label in range(6)])
    for number in (1, 2, 3):
        Path(f"outputs/experience-{number}").mkdir(parents=True)
        scores = -np.abs(test["images"].mean((1, 2, 3))[:, None] - means[: 2 * number])
        np.savetxt(f"outputs/experience-{number}/scores.csv", scores, delimiter=",")
    arguments = ("import", "outputs", "--benchmark", tiny, "--name", "nearest mean", "--order", 2)
    assert "100.00" in cli(*arguments).out

    def refusal(damage):
        shutil.copytree("outputs", "intact")
        damage(Path("outputs/experience-2"))
        result = cli(*arguments, "--out", "refused")
        shutil.rmtree("outputs")
        Path("intact").rename("outputs")
        assert (result.code, Path("refused").exists()) == (2, False)
        return result.err

    assert "experience-1 to experience-3" in refusal(shutil.rmtree)
    assert "has no scores.npy" in refusal(lambda folder: (folder / "scores.csv").unlink())
    assert "32 test images or of all 48" in refusal(lambda folder: (folder / "scores.csv").write_text("1,2,3,4\n"))
    assert "NaN" in refusal(lambda folder: (folder / "scores.csv").write_text("1,2,3,nan\n" * 48))
    assert "numbers alone" in refusal(lambda folder: (folder / "scores.csv").write_text("a,b\n"))
