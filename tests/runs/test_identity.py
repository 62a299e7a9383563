"""A result belongs to the code that made it."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import RunFailed, UserError, load_results, run
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.runs.identity import Code
from clgen_bench.runs.methods import find_strategy
from clgen_strategies.finetune import Finetune
from tests.runs.test_resume import SETTINGS, command, interrupted
from tests.support import ROOT
from tools.release import FILE, released_text

MINE = """from clgen_strategies.finetune import Finetune
{top}
class Mine(Finetune):
    def step(self, images, labels):
        {inside}
        super().step({call}(images), labels)
"""
LOSSES = "FACTOR = 0.5\n\n\ndef scale(images):\n    return images * FACTOR + 0\n"
IMPORTS = {
    "from": {"top": "from losses import scale", "inside": "", "call": "scale"},
    "module": {"top": "import losses", "inside": "", "call": "losses.scale"},
    "getattr": {"top": "import losses", "inside": "", "call": "getattr(losses, 'sc' + 'ale')"},
    "late": {"top": "", "inside": "from losses import scale", "call": "scale"},
}


def write(how="from", losses=LOSSES):
    Path("mine.py").write_text(MINE.format(**IMPORTS[how]))
    Path("losses.py").write_text(losses)


@pytest.mark.parametrize("edit", [("0.5", "0.6"), ("+ 0", "+ 1"), ("\n\n\n", "\nimport torch\ntorch.manual_seed(1)\n")])
@pytest.mark.parametrize("how", IMPORTS)
def test_an_imported_file_is_part_of_the_code(how, edit):
    write(how)
    before = find_strategy("mine.py:Mine").code
    assert find_strategy("mine.py:Mine").code == before
    write(how, LOSSES.replace(*edit))
    assert find_strategy("mine.py:Mine").code.digest != before.digest
    assert before.unknown is None


@pytest.mark.usefixtures("no_figures")
def test_other_code_is_not_reused_resumed_scored_or_pooled(tiny, cli):
    write()
    interrupted(tiny, "mine.py:Mine", "after_update", 14, out="runs/broken")
    run(tiny, "mine.py:Mine", profile="smoke", settings=SETTINGS, out="runs/old")
    write(losses=LOSSES.replace("0.5", "0.6"))
    for out in ("runs/old", "runs/broken"):
        result = cli(*command(tiny, out, "mine.py:Mine"))
        assert (result.code, result.out) == (2, "")
        assert "-FACTOR = 0.5\n+FACTOR = 0.6" in result.err
    assert "another version" in cli("score", "runs/old", "--strategy", "mine.py:Mine").err
    run(tiny, "mine.py:Mine", profile="smoke", settings=SETTINGS, seed=1, out="runs/new")
    assert load_results("runs/old", "runs/new").code.nunique() == 2
    assert cli("report", "runs").out.count("code=") >= 2


def test_comments_layout_the_folder_and_unused_code_do_not_count(tiny, cli):
    write()
    run(tiny, "mine.py:Mine", profile="smoke", out="run")
    write(
        losses=f'"""Losses."""\n{LOSSES}\n\ndef unused():\n    pass\n'.replace(
            "images * FACTOR", "(images  # a\n * FACTOR)"
        )
    )
    Path("mine.py").write_text(
        "# mine\n\n" + Path("mine.py").read_text().replace("labels):", 'labels,\n):\n        "A step."')
    )
    Path("moved").mkdir()
    for file in ("mine.py", "losses.py"):
        shutil.move(file, "moved")
    result = cli("run", "--benchmark", tiny, "--strategy", "moved/mine.py:Mine", "--profile", "smoke", "--out", "run")
    assert (result.code, result.err) == (0, "reusing the finished run in run; --restart trains it again\n")


def test_two_strategies_each_get_the_file_beside_them():
    for folder, factor in (("a", "0.5"), ("b", "0.25")):
        Path(folder).mkdir()
        Path(folder, "mine.py").write_text(MINE.format(**IMPORTS["from"]))
        Path(folder, "losses.py").write_text(LOSSES.replace("0.5", factor))
    assert [sys.modules[find_strategy(f"{each}/mine.py:Mine").cls.__module__].scale(4) for each in "aba"] == [2, 1, 2]


def make(factor):
    class Scaled(Finetune):
        def step(self, images, labels):
            super().step(images * factor, labels)

    return Scaled


VALUES = st.recursive(st.integers() | st.text() | st.none(), lambda inner: st.lists(inner, max_size=40), max_leaves=60)


@given(VALUES, VALUES)
def test_a_factorys_classes_are_the_same_code_just_if_its_arguments_are_equal(first, second):
    assert (Code.of(make(first)).digest == Code.of(make(second)).digest) == (first == second)


def test_a_loop_over_a_factory_never_gets_the_first_result(tiny):
    run(tiny, make(1), profile="smoke")
    with pytest.raises(UserError, match="another version"):
        run(tiny, make(2), profile="smoke")


CELL = """
import dataclasses, functools, torch
from clgen_strategies.finetune import Finetune
GLOBAL, MASK, OPTIONS, log = 11, torch.tensor([12.0]), {"a": [13]}, []

def twice(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments) * 14
    return wrapper

@dataclasses.dataclass
class Options:
    size: int = 15

@functools.cache
def cached():
    return 16

class Mine(Finetune):
    attribute = 17
    bound_early = functools.partial(pow, 18)

    def step(self, images, labels, default=19, *, keyword=20):
        log.append(GLOBAL + MASK + OPTIONS["a"][0] + Options().size + cached() + (lambda: 21)())

    @twice
    def decorated(self):
        return 22

    @torch.no_grad()
    def by_a_library(self):
        return 23

    @staticmethod
    def static():
        return 24

    @classmethod
    def of_class(cls):
        return 25

    @property
    def derived(self):
        return 26
"""


def from_cell(text, monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", notebook := ModuleType("notebook"))
    exec(text, vars(notebook))
    return notebook.Mine


@pytest.mark.parametrize("number", range(11, 27))
def test_every_edit_in_a_notebook_counts(number, monkeypatch):
    texts = (CELL, "# a comment\n" + CELL.replace(", []", ", [1]"), CELL.replace(str(number), "99"))
    first, same, edited = (Code.of(from_cell(text, monkeypatch)) for text in texts)
    assert first.digest == same.digest != edited.digest
    assert first.unknown is None


def test_a_module_edited_after_its_import_is_recorded_as_it_was_imported(tiny, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    text = MINE.format(top="FACTOR = 0.5", inside="images = images + 1", call="(lambda x: x * FACTOR)")
    Path("edited_later.py").write_text(text)
    module = importlib.import_module("edited_later")
    Path("edited_later.py").write_text(text.replace("0.5", "0.75").replace("+ 1", "+ 1234"))
    record = run(tiny, module.Mine, profile="smoke").read_record()
    assert "FACTOR = 0.5" in record["strategy"]["source"]
    assert "1234" not in record["strategy"]["source"]
    with pytest.raises(UserError, match="another version"):
        run(tiny, importlib.reload(module).Mine, profile="smoke")


def test_code_that_cannot_be_established_is_never_reused(tiny):
    Path("mine.py").write_text(MINE.format(top="", inside="", call="eval('abs')"))
    assert "eval" in run(tiny, "mine.py:Mine", profile="smoke").read_record()["code"]["unknown"]
    with pytest.raises(UserError, match=r"may be of other code: Mine\.step loads code with eval"):
        run(tiny, "mine.py:Mine", profile="smoke")


def test_a_secret_that_the_code_reads_stays_out_of_the_record():
    assert "hunter2" not in Code.of(make("hunter2-" * 4)).listing


def test_the_built_in_strategies_are_as_released():
    assert FILE.read_text() == released_text(), "run `make release`"
    codes = {name: find_strategy(name).code for name in STRATEGIES.installed()}
    assert {name: code.listing for name, code in codes.items() if "def " in (code.listing or "") or code.unknown} == {}


def test_an_edited_built_in_strategy_is_other_code_but_a_comment_is_no_edit(tiny):
    run(tiny, "er", profile="smoke")
    shutil.copytree(ROOT / "strategies", "clone/clgen_strategies", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import importlib, pathlib, clgen_bench, clgen_strategies.er as er\n"
        "file = pathlib.Path(er.__file__)\n"
        "for old, new in (('import torch', '# a comment\\nimport torch'), ('(scores, targets))', '(scores, "
        "targets) / 2)')):\n"
        "    file.write_text(file.read_text().replace(old, new))\n"
        "    importlib.reload(er)\n"
        f"    clgen_bench.run({tiny!r}, 'er', profile='smoke')"
    )
    paths = os.pathsep.join(["clone", os.environ.get("PYTHONPATH", "")])
    result = subprocess.run(
        [sys.executable, "-B", "-c", code], env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert result.stderr.count("reusing the finished run") == 1
    assert "another version of the strategy's code" in result.stderr


@pytest.mark.parametrize(
    ("top", "inside", "place"),
    [
        ("", "Mine.seen = images", "the class attribute Mine.seen"),
        ("kept = []", "kept.append(images); images = kept[0]", "the global kept"),
        ("count = 0", "global count; count += 1", "the global count"),
        ("def make(n=[0]):\n    n[0] += 1", "make()", "a default argument"),
        ("def make():\n    n = [0]\n    return lambda: n.insert(0, 1)\ntick = make()", "tick()", "closure variable n"),
        ("import numpy\nrng = numpy.random.default_rng(0)", "rng.random()", "the global rng"),
    ],
)
def test_state_outside_the_attributes_is_refused_before_anything_is_written(tiny, top, inside, place):
    Path("mine.py").write_text(MINE.format(top=top, inside=inside, call=""))
    with pytest.raises(UserError, match=place):
        run(tiny, "mine.py:Mine", profile="smoke")
    assert not Path("results").exists()


def test_a_class_level_buffer_that_fills_at_an_experiences_end_fails_the_run(tiny):
    class Hoarding(Finetune):
        buffer = []

        def end(self):
            self.buffer.append(self.data)

    with pytest.raises(RunFailed, match=r"Hoarding\.buffer"):
        run(tiny, Hoarding, profile="smoke")


@pytest.mark.parametrize(
    "read", ["json.load(open('w.json'))", "json.loads((HERE / 'w.json').read_text())", "numpy.loadtxt(FILE)"]
)
def test_a_file_or_variable_that_the_code_names_and_reads_counts_but_one_that_it_writes_does_not(read, monkeypatch):
    top = "import json, numpy, os, pathlib\nHERE, FILE = pathlib.Path(__file__).parent, 'w.json'"

    def digests(inside, change):
        Path("mine.py").write_text(MINE.format(top=top, inside=inside, call=""))
        found = set()
        for value in ("0.1", "0.25"):
            change(value)
            found.add(find_strategy("mine.py:Mine").code.digest)
        return found

    assert len(digests(read, Path("w.json").write_text)) == 2
    assert len(digests("json.dump(1, open('w.json', 'w'))", Path("w.json").write_text)) == 1
    assert len(digests("os.environ.get('WEIGHT')", lambda value: monkeypatch.setenv("WEIGHT", value))) == 2


def test_functions_that_are_registered_count_and_annotations_do_not():
    top = "import functools\n@functools.singledispatch\ndef f(x{}): return x\n@f.register\ndef _(x: int): return {}"
    found = []
    for annotation, body in (("", 1), (": object", 1), ("", 2)):
        Path("mine.py").write_text(MINE.format(top=top.format(annotation, body), inside="", call="f"))
        found.append(find_strategy("mine.py:Mine").code.digest)
    assert found[0] == found[1] != found[2]


def test_a_library_that_pip_put_beside_the_users_files_is_not_their_code():
    Path("lib-1.dist-info").mkdir()
    Path("lib-1.dist-info/RECORD").write_text("lib.py,,\n")
    for name in ("lib", "mine"):
        Path(f"{name}.py").touch()
    script = "import lib, mine; from clgen_bench.config.code import is_own; print(is_own('lib'), is_own('mine'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]
