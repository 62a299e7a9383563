import json
import shutil
from functools import cache
from pathlib import Path

import pytest

from clgen_bench.config.settings import IDENTITY
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.reports.comparison import compare
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.layout import Layout
from clgen_bench.reports.reference import matching_reference, reference_runs
from clgen_bench.reports.view import views_of
from clgen_bench.runs.methods import find_strategy
from clgen_bench.runs.plan import profile_of
from clgen_bench.sweeps.grid import read_sweep
from tests.reports.reading import csv_lines
from tools.pages import REFERENCE


def own_run(edit=lambda record: None, strategy="mine"):
    """A reference run of order 1, as if a user's strategy had made it."""
    shutil.copytree(REFERENCE / "fmnist-2cls/dgr/fast-order1-seed0", "runs/mine")
    record = json.loads(Path("runs/mine/run.json").read_text())
    record["config"]["strategy"] = strategy
    edit(record)
    Path("runs/mine/run.json").write_text(json.dumps(record))


@pytest.fixture
def rows(cli, no_figures):
    def report(*flags):
        assert cli("report", "runs", "--reference", *flags).code == 0
        return csv_lines()

    return report


def test_every_committed_run_is_whole_and_those_offered_have_the_defaults():
    runs, left_out = find_runs([REFERENCE])
    assert not left_out
    assert len(reference_runs()) == len([run for run in runs if "studies" not in run.folder.path.parts])
    assert {(run.config["split"], len(run.record["changed"])) for run in reference_runs()} == {("test", 0)}


def test_the_reference_has_todays_settings():
    definitions = cache(find_benchmark)
    for run in reference_runs():
        profile = profile_of(definitions(run.config["benchmark"]), run.config["profile"])
        settings = find_strategy(run.config["strategy"]).configure(profile, {}).settings
        assert settings.model_dump(mode="json").items() <= run.config.items(), run.folder.path


def test_a_sweep_file_regenerates_each_committed_run():
    benchmarks, methods = cache(find_benchmark), cache(find_strategy)

    def changed(request):
        profile = profile_of(benchmarks(request.benchmark), request.profile)
        return methods(request.strategy).configure(profile, request.settings).changed

    def identity(request):
        own_order = "class_order" in request.settings  # such a run records no order's number
        return [None if key == "order" and own_order else getattr(request, key) for key in IDENTITY]

    planned = [
        (identity(request), changed(request))
        for file in REFERENCE.glob("sweeps/*.yaml")
        for request in read_sweep(file, {}, {}, []).requests()
    ]
    for run in find_runs([REFERENCE])[0]:
        assert ([run.config[key] for key in IDENTITY], run.record["changed"]) in planned


def test_a_run_meets_the_reference_of_its_own_order(rows):
    own_run()
    table = rows("--baseline", "dgr")
    assert {(line["benchmark"], line["runs"]) for line in table.values()} == {("fmnist-2cls", "1")}
    assert float(table["mine"]["ta_acc_diff"]) == 0
    assert table["dgr [ref.]"]["ta_acc"] == table["mine"]["ta_acc"]
    assert "Published" not in Path("results/report/table.md").read_text()


def test_published_figures_stand_only_beside_the_papers_recipe(add, cli, no_figures):
    paper = {"benchmark": "fmnist-2cls", "profile": "paper"}
    add("dgr", **paper, record={"changed": {"fid.samples": 1000}})
    add("dgr", **paper, lr=0.1)
    add("subset", **paper, code={"digest": "edited"})
    add("introgan", benchmark="fmnist-2cls")
    add("mergan-jtr", **paper, record={"benchmark_file": "fmnist-2cls.yaml"})
    cli("report", "runs")
    published = {row: line["published_ta_acc"] for row, line in csv_lines().items() if line["published_ta_acc"]}
    assert published == {"dgr (lr=0.002)": "68.35"}
    assert "| Published TA-ACC |" in Path("results/report/table.md").read_text()


def test_figures_have_few_of_the_references_rows_unless_they_are_chosen():
    own_run()
    runs, _ = find_runs(["runs"])

    def view(**layout):
        (only,) = views_of(compare([*runs, *matching_reference(runs)], {}), Layout(**layout))
        return only

    usual = view(baseline="lwf")
    assert len(usual.drawn) <= 10 < len(usual.entries)
    assert {"mine", "lwf [ref.]", "joint [ref.]", usual.entries[0].label} <= {entry.label for entry in usual.drawn}
    chosen = view(rows="mine,er=ER,lwf [ref.]=LwF")
    assert [entry.title for entry in chosen.drawn] == ["mine", "ER", "LwF"]
    assert "clgen-bench project" in chosen.cautions[chosen.entries[-1]][0].text


def test_a_users_run_of_a_baseline_keeps_its_own_row(rows):
    own_run(strategy="dgr")
    assert {"dgr", "dgr [ref.]"} <= rows().keys()


def test_another_fid_leaves_accuracy_comparable(rows):
    def other_extractor(record):
        metrics = Path("runs/mine/metrics.csv")
        metrics.write_text(metrics.read_text().replace(record["fid_variant"], "inception-a"))
        definition = record["fid_definitions"][record["fid_variant"]] | {"extractor": "inception"}
        record |= {"fid_variant": "inception-a", "fid_definitions": {"inception-a": definition}}

    own_run(other_extractor)
    table = rows("--baseline", "dgr")
    assert float(table["mine"]["ta_acc_diff"]) == 0
    assert table["mine"]["ta_fid[inception-a]"]
    assert not table["dgr [ref.]"]["ta_fid[inception-a]"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["budget"].update(iterations=5),
        lambda record: record.update(dataset_checksum="0" * 64),
        lambda record: record["config"].update(split="validation"),
        lambda record: record["config"].update(order=None, class_order=record["config"]["class_order"][::-1]),
    ],
    ids=["budget", "data", "split", "order"],
)
@pytest.mark.usefixtures("no_figures")
def test_unlike_runs_are_refused_with_what_the_reference_has(cli, edit):
    own_run(edit)
    result = cli("report", "runs", "--reference")
    assert result.code == 2
    assert "The reference has fmnist-2cls, order 1" in result.err
