import shutil
import subprocess
import sys

import pytest

from clgen_bench import run
from clgen_bench.config.layers import Profile, configure, usual_values
from clgen_bench.config.parsing import dotted_fields
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.runs import outline
from clgen_bench.runs.methods import find_strategy
from clgen_bench.runs.plan import Plan, Request, make_draft
from tools.release import outlines_text


@pytest.fixture
def not_imported(monkeypatch):
    """As in a new process, whatever other tests have imported."""
    monkeypatch.setattr(outline, "sys", type("sys", (), {"modules": {}}))


def test_the_outlines_are_as_released():
    assert outline.FILE.read_text() == outlines_text(), "run `make release`"


@pytest.mark.parametrize("name", STRATEGIES.installed())
def test_an_outline_gives_the_settings_that_its_strategy_does(name, not_imported):
    def all_about(method):
        yield list(dotted_fields(method.settings_type).items()), method.draws, method.code.record
        for profile in (Profile.of_size(each, size) for each in ("fast", "paper", "smoke") for size in (28, 32, 64)):
            found = configure(method.settings_type, method.profiles, profile, {"lr": "2e-4", "fid.samples": 5})
            yield found.values, found.changed, found.budget
            yield usual_values(method.settings_type, method.profiles, profile)

    assert list(all_about(outline.released_outline(name))) == list(all_about(find_strategy(name)))


def test_an_edited_strategy_has_no_outline(not_imported, monkeypatch, tmp_path):
    monkeypatch.setattr(outline, "FOLDER", shutil.copytree(outline.FOLDER, tmp_path / "strategies"))
    monkeypatch.setattr(outline, "_stored", outline._stored.__wrapped__)
    assert outline.released_outline("introgan")
    with (outline.FOLDER / "intronet.py").open("a") as file:
        file.write("_LENGTH = 1\n")
    assert not outline.released_outline("introgan")


@pytest.mark.parametrize(
    ("settings", "imports"),
    [
        ({"lr": 0.1, "fid.extractor": "inception"}, False),
        ({"alpha": 1}, True),
        ({"backbone": "resnet18"}, True),
        ({"fid.extractor": "timm:resnet34"}, True),
        ({"extra_metrics": "kid"}, True),
    ],
)
def test_a_draft_imports_its_strategy_where_only_that_can_check_a_setting(tiny, not_imported, settings, imports):
    assert isinstance(make_draft(Request(tiny, "introgan", "smoke", settings=settings)), Plan) == imports


def test_commands_that_train_nothing_say_the_same_without_torch(tiny, cli):
    run(tiny, "er", profile="smoke", settings={"lr": 0.01})
    common = ["--benchmark", tiny, "--profile", "smoke", "--set", "lr=0.01"]
    commands = [
        ["run", "--strategy", "er", *common],
        ["sweep", "--strategy", "er", "--seed", "0,1", "--dry-run", *common],
        ["list", "settings", "er"],
    ]
    code = f"import sys, clgen_bench.cli as cli; [*map(cli.main, {commands})]; sys.exit('torch' in sys.modules)"
    quick = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "reusing the finished run" in quick.stderr
    assert quick.stdout == "".join(cli(*each).out for each in commands)
