"""What an author sees of training: losses, logs and tracebacks, and nothing that is made up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from avalanche.training.plugins import RWalkPlugin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from clgen_bench import GANSource, GenerativeReplay, load_run, run, score
from clgen_bench.runs.finished import FinishedRun
from clgen_strategies.finetune import Finetune
from clgen_strategies.introgan import IntroGAN
from tests.runs.test_resume import SETTINGS, command, interrupted
from tests.support import assert_same_run


class Logging(IntroGAN):
    def step(self, images, labels):
        super().step(images, labels)
        self.log("number", self.iteration)
        self.log("label", labels * 0 + self.classes)


def test_losses_and_logged_values_are_averaged_between_measurements(tiny):
    rows = [row for row in run(tiny, Logging, profile="smoke").read_rows() if row.metric == "logged"]
    assert {row.variant for row in rows} == {"loss", "generator loss", "number", "label"}
    assert [row.value for row in rows if row.variant == "number"] == [0.5, 2.5] * 3
    assert [row.value for row in rows if row.variant == "label"] == [2, 2, 4, 4, 6, 6]


def test_tensorboard_has_each_measurement_once_after_a_restart(tiny, cli):
    for options in ([], ["--restart"]):
        assert cli(*command(tiny, "run"), "--log", "tensorboard", *options).code == 0
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in events.Scalars("logged/generator loss")] == list(range(2, 31, 2))
    assert len(events.Scalars("summary/ta_acc")) == 3
    assert "did you mean 'wandb'" in cli(*command(tiny, "other"), "--log", "wand").err


def test_a_sweep_logs_to_wandb_offline(tiny):
    options = ["--benchmark", tiny, "--strategy", "finetune", "--profile", "smoke", "--log", "wandb"]
    folders = {f"WANDB_{name}_DIR": str(Path.cwd()) for name in ("CACHE", "CONFIG", "DATA")}
    environment = os.environ | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    subprocess.run([sys.executable, "-m", "clgen_bench", "sweep", *options], env=environment, check=True)
    (log,) = Path("results").rglob("offline-run-*/*.wandb")
    assert all(name in log.read_bytes() for name in (b"accuracy/task3", b"logged/loss", b"summary/final_acc"))


@pytest.mark.parametrize(("condition", "code"), [("True", 2), ("self.old_classes", 1)])
def test_an_exception_shows_its_traceback_down_to_its_line_and_the_mended_code_runs(tiny, cli, condition, code):
    Path("losses.py").write_text("def scale(images):\n    return images / undefined\n")
    Path("mine.py").write_text(
        "from losses import scale\nfrom clgen_strategies.finetune import Finetune\n"
        "class Mine(Finetune):\n    def step(self, images, labels):\n"
        f"        super().step(scale(images) if {condition} else images, labels)"
    )
    result = cli(*command(tiny, "run", "mine.py:Mine"))
    assert result.code == code
    assert 'mine.py", line 5, in step' in result.err
    assert 'losses.py", line 2, in scale\n    return images / undefined' in result.err
    assert "runner.py" not in result.err
    Path("losses.py").write_text("def scale(images):\n    return images\n")
    assert cli(*command(tiny, "run", "mine.py:Mine")).code == (0 if code == 2 else 2)


class Chatty(IntroGAN):
    """Its file shows every experience that its hooks are given."""

    def build(self):
        super().build()
        self.plugins += [RWalkPlugin(), GenerativeReplay(GANSource(self.shape, width=2, steps=2))]

    def end(self):
        print("real" if self.steps == 10 else "made up")
        with Path("experiences.txt").open("a") as file:
            file.write(f"{self.classes} ")


def test_hooks_see_only_real_experiences(tiny, small_fid):
    interrupted(tiny, Chatty, "after_update", 24)
    folder = run(tiny, Chatty, profile="smoke", settings=SETTINGS, out="broken")
    score(folder, settings={"fid": small_fid}, strategy=Chatty)
    load_run(folder, Chatty).sample([0])
    assert Path("experiences.txt").read_text() == "2 4 6 "


class Hooked(Finetune):
    def end(self):
        print(f"after {self.classes}")
        self.model.head.register_forward_hook(lambda module, inputs, scores: scores * 2)


def test_what_only_the_hooks_can_make_is_rebuilt_in_silence_and_once(tiny, capsys):
    interrupted(tiny, Hooked, "after_update", 24)
    for out in ("broken", "whole"):
        run(tiny, Hooked, profile="smoke", settings=SETTINGS, out=out)
    assert_same_run("whole", "broken")
    finished = FinishedRun("whole", Hooked)
    assert [len(finished.learner_after(number).model.head._forward_hooks) for number in (1, 2, 3)] == [1, 2, 3]
    assert capsys.readouterr().out == "after 2\nafter 4\nafter 6\n" * 2


def test_a_run_starts_by_saying_what_it_trains_on(tiny, cli):
    lines = cli(*command(tiny, "run", "finetune"), "--order", 2).err.splitlines()
    assert lines[:2] == [
        "tiny: 144 training and 48 test images",
        "6 classes in 3 experiences: fox, bee | eel, ant | dog, cat",
    ]
    assert lines[2].startswith("training on ")


def test_a_run_outlives_the_reader_of_its_output(tiny):
    arguments = [sys.executable, "-m", "clgen_bench", *map(str, command(tiny, "run", "finetune"))]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert '"finished"' in Path("run/run.json").read_text()
