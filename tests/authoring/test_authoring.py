from pathlib import Path

import pytest

from clgen_bench import run

HEAD = """
import itertools, os
import torch
from clgen_bench import Generator
from clgen_strategies.finetune import Finetune

class Mine(Finetune):
"""
DRAWS = "    def draw(self, labels):\n        return "
BUILDS = "    def build(self):\n        super().build()\n        "
STEPS = "    def step(self, images, labels):\n        "


@pytest.mark.parametrize(("options", "most_lines"), [([], 30), (["--generative"], 100)])
def test_a_new_strategy_passes_the_check_and_runs(cli, tiny, options, most_lines):
    assert "clgen-bench check my_idea.py:MyIdea" in cli("new-strategy", "my-idea", *options).out
    assert len(Path("my_idea.py").read_text().splitlines()) <= most_lines
    assert cli("check", "my_idea.py:MyIdea").code == 0
    folder = run(tiny, "my_idea.py:MyIdea", profile="smoke")
    assert folder.grid_file(3).exists() == bool(options)
    assert "exists already" in cli("new-strategy", "my-idea").err


def test_a_name_is_never_a_path_or_code(cli):
    assert [cli("new-strategy", name).code for name in ("../up", "a b", "x):pass#")] == [2, 2, 2]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "    def predictor(self):\n        return lambda images: self.model(images)[:, :1]",
            "must have shape (48, 2)",
        ),
        ("    def predictor(self):\n        return lambda images: self.model(images) / 0", "NaN or infinite"),
        (DRAWS + "torch.rand(len(labels), 28, 28)", "must have shape (4, 1, 28, 28)"),
        (DRAWS + "255 * torch.rand(len(labels), *self.shape)", "must lie in [-1, 1]"),
        (DRAWS + "torch.rand(len(labels), *self.shape)", "same images for every label"),
        (BUILDS + "self.generator = Generator(self.shape, 2)", "more are in no optimiser"),
        (BUILDS + "self.adam(self.model)", "call self.adam in begin()"),
        (BUILDS + "self.counter = itertools.count()", "cannot hold counter"),
        (
            STEPS + "super().step(images * int.from_bytes(os.urandom(4)) / 2**32, labels)",
            "two runs with one seed differ",
        ),
        (
            BUILDS
            + "counter = itertools.count(1)\n        self.count = lambda: next(counter)\n"
            + STEPS
            + "super().step(images / self.count(), labels)",
            "cannot hold count.counter",
        ),
        (STEPS + "Mine.last = images; super().step(images, labels)", "the class attribute Mine.last"),
        (
            BUILDS
            + "self.tally = type('Tally', (), dict(n=0, state_dict=lambda _: {}, load_state_dict=lambda *_: 0))()\n"
            + STEPS
            + "self.tally.n += 1; super().step(images / self.tally.n, labels)",
            "differs from an unbroken run",
        ),
        (STEPS + "undefined", 'mine.py", line 9, in step'),
        (STEPS + "super().step(images + torch.zeros(28), labels)", "add was given tensors on cpu and cuda"),
        (
            STEPS + "super().step(images, labels); self.old_classes and images.numpy()",
            "NumPy cannot read a tensor on cuda",
        ),
        ("    def build(self):\n        pass", "must set self.model"),
    ],
)
def test_check_explains_each_fault(cli, body, message):
    Path("mine.py").write_text(HEAD + body)
    result = cli("check", "mine.py:Mine", "--device", "cpu")
    assert (result.code, result.out.count("FAIL")) == (2, 1)
    assert message in result.out


def test_what_the_simulated_gpu_cannot_run_is_skipped_and_no_fault(cli):
    Path("mine.py").write_text(HEAD + STEPS + "super().step(images, labels); images.to_sparse().sum()")
    result = cli("check", "mine.py:Mine", "--device", "cpu")
    assert (result.code, result.out.count("skip  its tensors")) == (0, 1)


def test_check_runs_on_the_device_that_it_is_given(cli, gpu):
    Path("mine.py").write_text(HEAD + STEPS + "assert images.is_cuda; super().step(images, labels)")
    result = cli("check", "mine.py:Mine", "--device", gpu)
    assert (result.code, result.out.count("ok  ")) == (0, 4)


def test_another_packages_strategy_is_found_by_its_entry_point(cli, tiny, tmp_path, monkeypatch):
    Path("theirs.py").write_text('"""A method from elsewhere."""' + HEAD + "    pass")
    Path("theirs-1.dist-info").mkdir()
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    Path("theirs-1.dist-info/entry_points.txt").write_text("[clgen_bench.strategies]\ntheir-method = theirs:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "A method from elsewhere." in cli("list", "strategies").out
    assert run(tiny, "their-method", profile="smoke").read_record()["config"]["strategy"] == "their-method"
