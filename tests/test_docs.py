"""Runs the docs' examples as they stand, with the `fast` profile shrunk."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest

import clgen_bench
from clgen_bench.config.profiles import PROFILES
from clgen_bench.config.registry import STRATEGIES
from tests.support import ROOT
from tools.pages import PAGES, TABLE, with_fresh_tables


@pytest.fixture
def shrunk(monkeypatch, small_fid):
    monkeypatch.setitem(PROFILES[28], "fast", PROFILES[28]["smoke"])
    monkeypatch.setattr(clgen_bench, "load_benchmark", partial(clgen_bench.load_benchmark, images_per_class=16))
    monkeypatch.setattr(clgen_bench, "GANSource", partial(clgen_bench.GANSource, steps=2))
    settings = clgen_bench.FidSettings(**small_fid)
    monkeypatch.setattr(clgen_bench, "FidSettings", lambda **_: settings)


@pytest.mark.parametrize(
    "page", ["tutorial.md", "strategies.md", "avalanche.md", "own-data.md", "exchange.md", "metrics.md", "networks.md"]
)
def test_the_examples_run(page, cli, shrunk):
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    assert blocks
    for language, text in blocks:
        if file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page, "exec"), {"__name__": "example"})
        else:
            for line in text.replace("\\\n", "").splitlines():
                _, *arguments = shlex.split(line)
                own_processes = ["--profile", "smoke"] if arguments[0] == "sweep" else []
                result = cli(*arguments, *own_processes)
                assert result.code == 0, (line, result)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_method_and_public_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    methods = (ROOT / "docs/methods.md").read_text()
    assert [name for name in STRATEGIES.installed() if f"| `{name}` |" not in methods] == []
    assert [name for name in clgen_bench.__all__ if not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize("page", ["README.md", "docs/results.md", "docs/introgan-plus.md"])
def test_the_tables_are_those_of_the_committed_runs(page):
    text = (ROOT / page).read_text()
    assert len(TABLE.findall(text)) == text.count("<!-- end -->") > 0
    assert text == with_fresh_tables(text), "run `make docs`"
