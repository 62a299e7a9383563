import errno
import os
import random
import signal
import time
from itertools import count
from pathlib import Path

import pytest
import torch
from avalanche.logging import BaseLogger
from torch.nn import functional as F
from tqdm import tqdm

from clgen_bench import run
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.runs.storage import Checkpoint
from clgen_bench.store.folder import RunFolder
from clgen_strategies.finetune import Finetune
from tests.runs.processes import USER_STRATEGY, flags, start
from tests.support import Trap, assert_same_run, wait_until

KILLS = int(os.environ.get("KILLS", 4))
SETTINGS = {"iterations": 10, "evaluations": 5, "average": 0.9, "decay": 0.5, "shift": 1}


class Interrupter(BaseLogger):
    """Sends this process SIGINT at the n-th call of a hook."""

    def __init__(self, hook, call):
        super().__init__()
        calls = count(1)
        setattr(self, hook, lambda *_: next(calls) == call and signal.raise_signal(signal.SIGINT))


def interrupted(tiny, strategy, hook, call, out="broken", **settings):
    with pytest.raises(KeyboardInterrupt):
        run(tiny, strategy, profile="smoke", settings=SETTINGS | settings, out=out, loggers=[Interrupter(hook, call)])
    return Checkpoint.load(RunFolder(Path(out)).checkpoint_file)


def command(tiny, out, strategy="introgan", **settings):
    return [
        "run",
        "--benchmark",
        tiny,
        "--strategy",
        strategy,
        "--profile",
        "smoke",
        "--out",
        out,
        *flags(**SETTINGS | settings),
    ]


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        *((name, {}) for name in STRATEGIES.installed()),
        ("mine.py:Mine", {}),
        ("introgan", {"refresh_every": 3, "exemplar_choice": "feature-kmeans", "kmeans_every": 3, "exemplars": 4}),
        ("icarl", {"sgd_epochs": 3, "lr": 0.1}),
    ],
)
def test_a_run_stopped_at_step_4_of_10_and_in_an_evaluation_equals_an_unbroken_one(tiny, strategy, settings):
    Path("mine.py").write_text(USER_STRATEGY)
    second_experience = 2 if strategy == "slda" else 14  # slda takes one step in each
    checkpoint = interrupted(tiny, strategy, "after_training_iteration", second_experience, **settings)
    assert checkpoint.experiences_done == 1
    assert checkpoint.midway.batches_taken > 0
    interrupted(tiny, strategy, "after_training_exp", 1, **settings)
    for out in ("broken", "whole"):
        run(tiny, strategy, profile="smoke", settings=SETTINGS | settings, out=out)
    assert_same_run("whole", "broken")


def test_resuming_takes_only_the_steps_that_are_left(tiny):
    interrupted(tiny, "finetune", "after_update", 14)
    steps, counter = [], BaseLogger()
    counter.after_update = lambda strategy, _: steps.append(strategy.clock.train_iterations)
    run(tiny, "finetune", profile="smoke", settings=SETTINGS, out="broken", loggers=[counter])
    assert steps == list(range(14, 30))


def test_sigkill_at_random_moments(tiny, small_fid):
    """A checkpoint after every step makes kills fall in saves too. KILLS=40 in the environment makes more."""
    Path("mine.py").write_text(USER_STRATEGY)
    options = {"strategy": "mine.py:Mine", **{f"fid.{key}": value for key, value in small_fid.items()}}
    start(*command(tiny, "whole", **options)).join()
    moments, kills = random.Random(0), 0
    for folder in (RunFolder(Path(f"killed-{number}")) for number in count()):
        while run_for(moments.uniform(0, 1) if kills < KILLS else None, folder, command(tiny, folder.path, **options)):
            kills += 1
            print(f"killed in {folder.path} with {[file.name for file in folder.own_files()]}")
        assert_same_run("whole", folder.path)
        if kills >= KILLS:
            break


def run_for(seconds, folder, arguments):
    """Kill the run that long after it has taken its folder. False if it finished first."""

    def stamp():
        return folder.record_file.exists() and folder.record_file.stat().st_mtime_ns

    before, process = stamp(), start(*arguments, CLGEN_BENCH_CHECKPOINT_SECONDS="0")
    wait_until(lambda: stamp() != before or not process.is_alive())
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), Path("output.txt").read_text()
    return process.exitcode != 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_writes_a_checkpoint_and_a_second_process_is_kept_out(tiny, cli, number):
    arguments = command(tiny, "run", "finetune", iterations=10**6)
    process = start(*arguments)
    wait_until(Path("run/run.json").exists)
    second = cli(*arguments, "--restart")
    time.sleep(1)
    os.kill(process.pid, number)
    process.join()
    assert (second.code, process.exitcode) == (2, 128 + number)
    assert "another process is writing" in second.err
    assert Checkpoint.load(Path("run/checkpoint.pt")).midway.batches_taken > 0
    assert "Traceback" not in Path("output.txt").read_text()


def test_a_full_disk_is_named_and_the_last_checkpoint_survives(tiny, cli):
    interrupted(tiny, "introgan", "after_update", 14)
    before = Path("broken/checkpoint.pt").read_bytes()
    Path("broken/checkpoint.pt.partial").symlink_to("/dev/full")
    result = cli(*command(tiny, "broken"))
    assert result.code == 1
    assert os.strerror(errno.ENOSPC) in result.err
    assert Path("broken/checkpoint.pt").read_bytes() == before
    assert cli(*command(tiny, "broken")).code == cli(*command(tiny, "whole")).code == 0
    assert_same_run("whole", "broken")


@pytest.mark.parametrize("damage", ["cut", "flipped", "code"])
def test_a_damaged_checkpoint_is_named_and_not_passed_over(tiny, cli, tmp_path, damage):
    interrupted(tiny, "introgan", "after_update", 14)
    file = Path("broken/checkpoint.pt")
    content = file.read_bytes()
    weights = content.index(Checkpoint.load(file).carried.tensors["critic.weight"].numpy().tobytes())
    if damage == "code":
        torch.save(Trap(tmp_path / "ran"), file)
    else:
        file.write_bytes(content[:-100] if damage == "cut" else content[:weights] + b"oops" + content[weights + 4 :])
    result = cli(*command(tiny, "broken"))
    assert result.code == 2
    assert f"{file} is damaged" in result.err
    assert not (tmp_path / "ran").exists()


def test_a_nan_fails_the_run_keeps_the_checkpoint_and_gives_no_score(tiny, cli):
    Path("bad.py").write_text(
        "from clgen_strategies.finetune import Finetune\n"
        "class Bad(Finetune):\n"
        "    def step(self, images, labels):\n"
        "        super().step(images / (self.clock.train_iterations != 13), labels)\n"
    )
    result = cli(*command(tiny, "run", "bad.py:Bad"))
    assert result.code == 1
    assert "NaN or infinite at step 4 of experience 2" in result.err
    record = RunFolder(Path("run")).read_record()
    assert (record["status"], record["summary"]) == ("failed", None)
    assert Checkpoint.load(Path("run/checkpoint.pt")).experiences_done == 1
    assert "it failed" in cli("report", "run").err


class Idioms(Finetune):
    """Keeps state where no attribute shows it: in a gradient's hook, on a weight, and in the gradients."""

    def begin(self):
        self.bar = tqdm(disable=True)
        self.handle = self.model.register_forward_hook(lambda module, inputs, scores: scores * 2)

    def step(self, images, labels):
        weight = self.model.trunk.layers[2].weight
        drift = (weight - getattr(weight, "old", 0)).square().sum()
        (F.cross_entropy(self.model(images), labels) + drift).backward()
        if self.iteration % 3 == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()

    def end(self):
        self.handle.remove()
        weight = self.model.trunk.layers[2].weight
        weight.old, mask = weight.detach().clone(), weight.abs() < weight.abs().median()
        weight.register_hook(lambda gradient: gradient * mask)


def test_hooks_gradients_and_a_weights_attributes_are_state(tiny):
    interrupted(tiny, Idioms, "after_training_iteration", 25)
    broken, _ = (run(tiny, Idioms, profile="smoke", settings=SETTINGS, out=out) for out in ("broken", "whole"))
    assert_same_run("whole", "broken")
    weights = 8 * 4 * 5 * 5
    plain = run(tiny, "finetune", profile="smoke").summary["state_bytes"]
    assert broken.summary["state_bytes"] - plain == 4 * weights + 3 * weights
