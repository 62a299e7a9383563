"""Users' metrics, from the flag to the report."""

import json
import shutil
from pathlib import Path

import pytest

from clgen_bench import UserError, load_results, run, score
from clgen_bench.runs.extra_metrics import find_metrics
from tests.reports.reading import cells, table
from tests.runs.processes import flags
from tests.runs.test_resume import SETTINGS, interrupted
from tests.support import assert_same_run

METRICS = """
import torch
from clgen_bench import ClassMetric, PredictionMetric, SampleMetric

class ErrorRate(PredictionMetric):
    title, higher_is_better = "Errors | all", False

    def measure(self, predictions):
        return 100 * (predictions.scores.argmax(1) != predictions.labels).double().mean()

class Label(ClassMetric):
    title, higher_is_better = "Label", None

    def measure(self, samples):
        samples.features.zero_()
        return samples.label

class Luck(SampleMetric):
    title, higher_is_better = "Luck", True

    def measure(self, samples):
        return len(samples.images) + torch.rand(())
"""
ALL = [f"mine.py:{name}" for name in ("ErrorRate", "Label", "Luck")]


@pytest.fixture(autouse=True)
def mine(in_scratch_folder):
    Path("mine.py").write_text(METRICS)


@pytest.fixture
def smoke(tiny, small_fid):
    def call(out, metrics=(), strategy="introgan", **options):
        settings = SETTINGS | {"fid": small_fid}
        return run(tiny, strategy, profile="smoke", settings=settings, metrics=metrics, out=out, **options)

    return call


@pytest.mark.usefixtures("no_figures")
def test_metrics_change_nothing_else_and_come_out_the_same_whenever_they_are_asked_for(smoke, tiny, small_fid, cli):
    at_once, later = smoke("runs/at-once", ALL), smoke("later")
    summary, plain = at_once.summary, later.read_rows()
    assert summary["final_error_rate"] == pytest.approx(100 - summary["final_acc"])
    assert (summary["final_label"], int(summary["final_luck"])) == (2.5, 36)
    assert [row for row in at_once.read_rows() if "code-" not in (row.variant or "")] == plain
    assert "mine.py" not in at_once.record_file.read_text()
    assert all(at_once.read_record()[key] == later.read_record()[key] for key in ("config", "changed"))

    shutil.copytree("later", "scored")
    assert score("scored", metrics=ALL)["final_luck"] == summary["final_luck"]
    smoke("later", ALL)
    assert sorted(map(repr, later.read_rows())) == sorted(map(repr, at_once.read_rows()))
    assert later.summary | {"train_seconds": 0} == summary | {"train_seconds": 0}

    interrupted(tiny, "introgan", "after_training_iteration", 14, fid=small_fid, extra_metrics=["kid"])
    assert_same_run(smoke("broken", ALL[::-1]).path, at_once.path)

    assert cli("export", at_once.path, "--out", "files").code == 0
    options = [*flags(**{f"fid.{key}": value for key, value in small_fid.items()}), "--profile", "smoke"]
    options += [part for each in ALL for part in ("--metric", each)]
    assert "final_luck" in cli("import", "files", "--benchmark", tiny, "--name", "x", "--out", "in", *options).out
    ours, imported = (load_results(each).filter(regex="cas|copies.|fidelity|code-") for each in ("runs", "in"))
    assert ours.shape == (1, 7)
    assert imported.iloc[0].to_dict() == pytest.approx(ours.iloc[0].to_dict())

    Path("mine.py").unlink()
    (row,) = cells(table()).values()
    assert (row["Label[timm:test_resnet]"].text, row["Errors | all"].text) == (
        "2.50",
        f"{summary['final_error_rate']:.2f}",
    )


def test_an_edited_metric_gets_a_column_of_its_own(smoke):
    first = smoke("runs/a", ALL[0], "finetune").summary["final_error_rate"]
    Path("mine.py").write_text(METRICS.replace("100 *", "200 *"))
    assert smoke("runs/a", ALL[0], "finetune").summary["final_error_rate"] == 2 * first > 0
    Path("mine.py").write_text("# only a comment\n" + METRICS)
    assert smoke("runs/a", ALL[0], "finetune").summary["final_error_rate"] == first
    (row,) = cells(table()).values()
    shown = [cell.text for title, cell in row.items() if "all[code-" in title]
    assert sorted(map(float, shown)) == pytest.approx([first, 2 * first], abs=0.01)


def test_a_sweep_scores_its_finished_runs_and_draws_the_curve(tiny, cli):
    run(tiny, "finetune", profile="smoke")
    sweep = ("sweep", "--benchmark", tiny, "--strategy", "finetune", "--profile", "smoke", "--metric", ALL[0])
    assert "to score" in cli(*sweep, "--dry-run").out
    assert "final_error_rate" in cli("run", *sweep[1:]).out
    assert "1 of them finished" in cli(*sweep).out
    assert len(list(Path("results").rglob("run.json"))) == len(list(Path("results").rglob("*error_rate*.png"))) == 1


def test_a_metric_and_a_strategy_each_keep_their_own_helper(tiny):
    for folder, value in (("method", 1), ("measure", 2)):
        Path(folder).mkdir()
        Path(folder, "helper.py").write_text(f"VALUE = {value}")
    Path("method/main.py").write_text(
        "from clgen_strategies.finetune import Finetune\n"
        "class Mine(Finetune):\n    def end(self):\n        import helper\n        assert helper.VALUE == 1\n"
    )
    Path("measure/main.py").write_text(METRICS.replace("return 100 *", "import helper\n        return helper.VALUE #"))
    folder = run(tiny, "method/main.py:Mine", profile="smoke", metrics="measure/main.py:ErrorRate")
    assert folder.summary["final_error_rate"] == 2


def test_an_installed_metric_goes_by_its_entry_point(monkeypatch):
    Path("offer-1.dist-info").mkdir()
    Path("offer-1.dist-info/METADATA").write_text("Name: offer\nVersion: 1\n")
    Path("offer-1.dist-info/entry_points.txt").write_text("[clgen_bench.metrics]\nmistakes = offer:ErrorRate\n")
    shutil.copy("mine.py", "offer.py")
    monkeypatch.syspath_prepend(Path.cwd())
    (installed,), (from_file,) = find_metrics(["mistakes"]), find_metrics(ALL[:1])
    assert (installed.name, installed.code) == ("mistakes", from_file.code)


def test_a_folder_cannot_name_a_metric_to_run(smoke):
    folder = smoke("run", strategy="finetune")
    Path("other.py").write_text("open('ran', 'w')")
    record = json.loads(folder.record_file.read_text())
    record["config"]["extra_metrics"] = ["other.py:Other"]
    folder.write_record(record)
    assert list(score(folder, metrics=ALL[0])) == ["final_error_rate"]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("metric", "old", "new", "message"),
    [
        ("kidd", "", "", "did you mean 'kid'"),
        (ALL[1], "", "", "needs an extractor"),
        (ALL[0], "ErrorRate(PredictionMetric)", "ErrorRate", "must be a subclass"),
        (ALL[0], "title, higher_is_better", "titel, higher_is_better", "needs a `title`"),
        (ALL[0], "False", "'lower'", "True, False or None"),
        (ALL[0], "measure", "compute", "a method `measure`"),
        (ALL[0], "False\n", "False\n    name = 'fid'\n", "that name is taken"),
        (ALL[0], "False\n", "False\n    def __init__(self, k): ...\n", "created with no arguments"),
        (ALL[0], "100 *", "eval('1') *", "another version of itself"),
    ],
)
def test_a_bad_metric_is_refused_before_training(tiny, metric, old, new, message):
    Path("mine.py").write_text(METRICS.replace(old, new))
    with pytest.raises(UserError, match=message):
        run(tiny, "introgan", profile="smoke", metrics=metric)
    assert not Path("results").exists()


@pytest.mark.parametrize(("wrong", "message"), [("torch.nan *", "returned nan"), ("torch.ones(2) *", "one number")])
def test_a_run_that_a_metric_stopped_goes_on_once_that_is_mended(tiny, cli, wrong, message):
    command = ("run", "--benchmark", tiny, "--strategy", "finetune", "--profile", "smoke", "--metric", ALL[0])
    Path("mine.py").write_text(METRICS.replace("100 *", wrong))
    assert message in cli(*command).err
    Path("mine.py").write_text(METRICS)
    assert "resuming" in (result := cli(*command)).err
    assert "final_error_rate" in result.out
