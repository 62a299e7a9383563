"""Runs of every built-in strategy and of every kind of state, as the code of format 1 stored them."""

import io
import json
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from clgen_bench import UserError, load_results, load_run, run
from clgen_bench.metrics.accuracy import confusions
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.store.folder import RunFolder
from tests.runs.test_finished import grid_after

STORED = Path(__file__).parent / "format-1-states"
CASES, SETTINGS, stripes = (runpy.run_path(str(STORED / "cases.py"))[name] for name in ("CASES", "SETTINGS", "stripes"))
ONE_LAYER = {"patch": 7, "rounds": 0, "whitening": 0.1, "contrast": 0.01, "threshold": None, "deep_filters": 0}
ONE_LAYER |= {"components": None, "shrinkage": 3e-4, "directions": 0, "covariance_bits": 16}
AS_THEN = {name: {"average_statistics": False} for name in ("dgm", "introgan-32")}
AS_THEN |= {"slda": ONE_LAYER, "introgan-plus": ONE_LAYER | {"bits": 32, "channels": 32, "sampling_steps": 8}}


def unpack(name):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extractall(filter="data")
    shutil.copy(STORED / "hoarder.py", ".")


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)), int)


@pytest.mark.parametrize("name", CASES)
def test_its_models_predict_and_draw_what_they_did(name, capsys):
    unpack(name)
    strategy, size, _ = CASES[name]
    finished = FinishedRun("finished", strategy, device="cpu")
    benchmark = finished.benchmark(stripes(size), None)
    for experience, classes in enumerate(benchmark.seen, 1):
        test = benchmark.test_images(range(classes))
        scores = finished.learner_after(experience).score_classes(test, classes)
        stored = [row for row in finished.folder.read_rows() if row[::2][:2] == (experience, "confusion")]
        assert [each.at(*stored[0][:2]) for each in confusions(scores, test.labels, benchmark.classes)] == stored
        if finished.method.draws:
            then = pixels(finished.folder.grid_file(experience).read_bytes())
            assert np.abs(pixels(grid_after(finished, experience, class_by_class=True)) - then).mean() < 0.5
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", CASES)
def test_it_resumes_to_the_weights_that_it_would_have_had(name):
    unpack(name)
    strategy, size, own = CASES[name]
    settings = SETTINGS | own | AS_THEN.get(name, {})
    resumed = run(stripes(size), strategy, profile="smoke", settings=settings, out="interrupted", device="cpu")
    now, then = (safetensors.torch.load_file(each.model_file(2)) for each in (resumed, RunFolder(Path("finished"))))
    shared = [key for key in then if key in now and then[key].is_floating_point() and then[key].numel()]
    assert len(shared) >= 0.7 * sum(tensor.is_floating_point() for tensor in then.values())
    # Adam turns another processor's rounding into a whole step for a weight that has no real gradient.
    assert torch.cat([(now[key] - then[key]).abs().flatten().nan_to_num() for key in shared]).quantile(0.9) < 1e-4
    assert load_run(resumed, strategy, experience=1).classes == ["0", "1"]


def test_a_run_whose_average_left_out_batch_norm_is_not_taken_for_one_of_today():
    unpack("dgm")
    with pytest.raises(UserError, match="average_statistics is False there, True here"):
        run(stripes(28), "dgm", profile="smoke", settings=SETTINGS, out="finished")


def test_a_users_run_survives_a_comment_but_not_an_edit_or_an_unrecorded_import():
    unpack("user")
    text = Path("hoarder.py").read_text()

    def again():
        return run(stripes(28), "hoarder.py:Hoarder", profile="smoke", settings=SETTINGS, out="finished")

    Path("hoarder.py").write_text("# a comment\n" + text)
    assert again().summary["ta_acc"] == load_results("finished").ta_acc[0]
    Path("hoarder.py").write_text(text.replace("/ 1000", "/ 2000"))
    with pytest.raises(UserError, match="another version"):
        again()

    Path("helper.py").write_text("SCALE = 1000")
    Path("hoarder.py").write_text(text := "import helper\n" + text.replace("/ 1000", "/ helper.SCALE"))
    record = json.loads(Path("finished/run.json").read_text())
    record["strategy"]["source"] = text
    Path("finished/run.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="did not record the files"):
        again()
    assert load_run("finished", "hoarder.py:Hoarder").sample([0]).shape == (1, 1, 28, 28)
