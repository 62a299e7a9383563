import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from clgen_bench import ImageShape, load_results, run
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.metrics.grids import as_png, fixed_noise_images
from clgen_bench.runs.finished import FinishedRun
from clgen_strategies.finetune import Finetune
from tests.runs.processes import USER_STRATEGY, flags
from tests.support import write_benchmark

GENERATIVE = ["introgan", "mergan-jtr", "mergan-ra", "dgr", "esgr", "dgm", "ddgr"]


def grid_after(finished, experience, class_by_class=False):
    """Format 1 drew class by class."""
    sizes = [1] * sum(finished.sizes[:experience]) if class_by_class else finished.sizes[:experience]
    return as_png(fixed_noise_images(finished.learner_after(experience), sizes, finished.shape))


@pytest.mark.parametrize("name", GENERATIVE)
def test_the_saved_models_draw_the_runs_own_grids(tiny, name):
    assert name in STRATEGIES.installed()
    folder = run(tiny, name, profile="smoke", settings={"average": 0.9})
    folder.checkpoint_file.unlink()
    for experience in (1, 3):
        assert grid_after(FinishedRun(folder.path), experience) == folder.grid_file(experience).read_bytes()


def test_grids_are_drawn_an_experience_at_a_time_and_keep_their_noise():
    class Noise(Finetune):
        def draw(self, labels):
            batches.append(len(labels))
            # As in a diffusion, each image's second noise depends on the size of its batch.
            return torch.rand(len(labels), *self.shape) - torch.rand(len(labels), *self.shape)

    batches, shape = [], ImageShape(1, 8, 8)
    strategy = Noise(shape=shape, settings=Noise.Settings(width=1))
    early, late = (fixed_noise_images(strategy, sizes, shape) for sizes in ([3], [3, 30]))
    assert batches == [30, 30, 250, 50]
    assert torch.equal(early, late[:30])
    assert len(late.unique(dim=0)) == 330


def test_sample_draws_a_grid_and_overwrites_nothing(tiny, cli):
    folder = run(tiny, "introgan", profile="smoke").path
    assert [cli("sample", folder, "--class", name, "-n", 9).out for name in ("ant", "fox")] == [
        "samples-1.png\n",
        "samples-2.png\n",
    ]
    assert Image.open("samples-1.png").size == (84, 84)
    assert Path("samples-1.png").read_bytes() != Path("samples-2.png").read_bytes()
    assert "did you mean 'fox'" in cli("sample", folder, "--class", "box").err
    assert cli("sample", folder, "--out", "samples-1.png").code == 2
    assert "only classifies" in cli("sample", run(tiny, "finetune", profile="smoke").path).err


def test_sample_finds_a_class_among_unconditional_images(tiny, cli):
    Path("mine.py").write_text(
        "import torch\nfrom clgen_strategies.dgr import DGR\n"
        "class Mine(DGR):\n"
        "    def draw_any(self, count):\n"
        "        return (torch.randint(2, (count, 1, 1, 1)) * 2.0 - 1).expand(-1, *self.shape)\n"
        "    def predictor(self):\n"
        "        return lambda images: torch.eye(6)[(images.mean((1, 2, 3)) > 0).long()]\n"
    )
    sample = ("sample", run(tiny, "mine.py:Mine", profile="smoke").path, "--strategy", "mine.py:Mine", "--class")
    assert [Image.open(cli(*sample, name).out.strip()).getextrema() for name in ("ant", "bee")] == [(0, 0), (255, 255)]
    assert "cannot choose its class" in cli(*sample, "cat").err


def test_score_adds_and_replaces_nothing(tiny, cli, small_fid):
    folder = run(tiny, "introgan", profile="smoke", settings={"fid": small_fid})
    before, summary = folder.read_rows(), folder.summary
    assert "final kid" in cli("score", folder.path).out
    same_definition = folder.read_rows()
    assert same_definition[: len(before)] == before
    assert {row.metric for row in same_definition[len(before) :]} == {"kid", "precision", "recall"}

    for _ in range(2):
        assert cli("score", folder.path, "--set", "fid.samples=8").code == 0
    assert len(folder.read_rows()) == len(same_definition) + 9 * (2 + 4 + 6) + 2 * 3
    assert folder.summary == summary
    assert len(load_results(folder.path).filter(like="ta_fid").columns) == 2


def test_scoring_later_gives_the_fid_that_the_run_would_have(tiny, cli, small_fid):
    at_once = run(tiny, "dgr", profile="smoke", settings={"fid": small_fid})
    later = run(tiny, "dgr", profile="smoke")
    assert "name the extractor" in cli("score", later.path).err
    cli("score", later.path, *flags(**{f"fid.{key}": value for key, value in small_fid.items()}))
    assert set(at_once.read_rows()) <= set(later.read_rows())


def test_score_refuses_other_data(cli, small_fid, tmp_path):
    benchmark = write_benchmark(tmp_path)
    folder = run(benchmark, "introgan", profile="smoke", settings={"fid": small_fid})
    benchmark.write_text(benchmark.read_text().replace("28", "32"))
    assert "not the data that this run was trained on" in cli("score", folder.path).err


@pytest.mark.usefixtures("no_figures")
def test_a_folder_cannot_name_code_to_run(tiny, cli):
    Path("mine.py").write_text(USER_STRATEGY)
    folder = run(tiny, "mine.py:Mine", profile="smoke")
    assert "--strategy FILE.py:CLASS" in cli("sample", folder.path).err
    assert cli("sample", folder.path, "--strategy", "mine.py:Mine").code == 0

    (folder.path / "trap.py").write_text("open('ran', 'w')")
    record = folder.read_record()
    record["config"]["strategy"], record["strategy"]["installed"] = f"{folder.path}/trap.py:Mine", True
    folder.record_file.write_text(json.dumps(record))
    assert [cli(command, folder.path).code for command in ("sample", "score", "report")] == [2, 2, 0]
    assert not Path("ran").exists()


class TestFormat1:
    """Real folders from the first release. They are never made again: every later version must open them."""

    @pytest.fixture(autouse=True)
    def folders(self):
        shutil.copytree(Path(__file__).parent / "format-1", "runs")

    def test_the_report_reads_it(self, cli):
        summary = json.loads(Path("runs/finished/run.json").read_text())["summary"]
        assert load_results("runs/finished").ta_acc.tolist() == [summary["ta_acc"]]
        result = cli("report", "runs")
        assert f"{summary['ta_acc']:.2f}" in result.out
        assert "interrupted: it is unfinished" in result.out

    def test_its_models_draw_what_they_drew(self):
        import numpy as np

        Path("now.png").write_bytes(grid_after(FinishedRun("runs/finished", device="cpu"), 2, class_by_class=True))
        now, then = (
            np.asarray(Image.open(file), int) for file in ("now.png", "runs/finished/samples/experience-2.png")
        )
        assert np.abs(now - then).max() <= 1

    def test_it_can_be_scored(self, cli, small_fid):
        assert (
            cli("score", "runs/finished", *flags(**{f"fid.{key}": value for key, value in small_fid.items()})).code == 0
        )

    def test_its_checkpoint_resumes(self):
        record = json.loads(Path("runs/interrupted/run.json").read_text())
        resumed = run("fmnist-2cls", "introgan", profile="smoke", settings=record["changed"], out="runs/interrupted")
        expected = json.loads(Path("runs/finished/run.json").read_text())["summary"]
        assert resumed.summary["ta_acc"] == pytest.approx(expected["ta_acc"], abs=1)
