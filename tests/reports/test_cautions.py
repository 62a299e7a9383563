"""A table says what its runs really were and did."""

from pathlib import Path

import pytest

from clgen_bench import load_results
from clgen_bench.reports.writing import report
from tests.reports.reading import cells, csv_lines, flags, notes, table

FID = "resnet18-a"


def runs_by_row():
    return {label: int(row["Runs"].text) for label, row in cells(table()).items()}


def format_1(file):
    return {"code": {"digest": file, "file": file, "listing": None}, "measured": None}


def test_unlike_code_shares_no_row_in_any_format(add, no_figures):
    for seed, digest in enumerate(("aaaaaa11", "aaaaaa11", "bbbbbb22")):
        add("Mine", seed=seed, code={"digest": digest})
    add("er", code={"digest": "cccccc33"})
    add("dgr")
    assert runs_by_row() == {"Mine (code=aaaaaa)": 2, "Mine (code=bbbbbb)": 1, "er (code=cccccc)": 1, "dgr": 1}
    report("runs")
    expected = {"aaaaaa11": 2, "bbbbbb22": 1, "cccccc33": 1, "released": 1}
    assert {line["code"]: int(line["runs"]) for line in csv_lines().values()} == expected
    assert load_results("runs").groupby("code").size().to_dict() == expected


def test_a_setting_called_code_still_tells_rows_apart(add):
    for seed in (0, 1):
        folder = add("Mine", seed=seed, code={"digest": "a"})
        record = folder.read_record()
        folder.write_record(record | {"config": record["config"] | {"code": seed}})
    assert runs_by_row() == {"Mine (code=0)": 1, "Mine (code=1)": 1}
    assert load_results("runs")[["code", "settings.code"]].values.tolist() == [["a", 0], ["a", 1]]


def test_code_that_is_unknown_is_never_pooled(add):
    for seed in (0, 1):
        add("Mine", seed=seed, code={"digest": "a", "unknown": "It was typed at a prompt."})
    assert list(runs_by_row().values()) == [1, 1]
    assert [text.endswith("no other run: It was typed at a prompt.") for text in flags(table()).values()] == [True] * 2
    assert load_results("runs").code.nunique() == 2


def test_an_older_run_joins_the_newer_runs_of_its_file_if_they_agree(add):
    add("Mine", seed=0, **format_1("ffffff"))
    add("Mine", seed=1, code={"digest": "aaaaaa", "file": "ffffff"})
    assert runs_by_row() == {"Mine": 2}
    assert load_results("runs").code.tolist() == ["aaaaaa"] * 2
    assert "not measured" in flags(table())["Mine"]
    add("Mine", seed=2, code={"digest": "bbbbbb", "file": "ffffff"})
    assert runs_by_row() == {f"Mine (code={letter * 6})": 1 for letter in "fab"}
    assert list(flags(table())) == ["Mine (code=ffffff)"]


def test_a_row_that_leaves_the_budget_is_flagged(add, no_figures):
    add("introgan")
    add("dgr", measured=None)
    add("er", steps=1000, measured={"departures": ["took 1000 steps an experience"]}, record={"departure": "a U-Net"})
    add("lwf", steps=40, measured=None)
    add("slda", steps=1, measured=None, record={"departure": "no steps"})
    assert flags(table()) == {
        "er": "Departs from the budget: a U-Net. As measured, it left the budget: took 1000 steps an experience.",
        "lwf": "As measured, it left the budget: took 40 steps an experience.",
        "slda": "Departs from the budget: no steps.",
    }
    report("runs")
    names = ["measured_steps", "measured_updates", "measured_images", "measured_weights"]
    assert [float(csv_lines()["er"][name]) for name in names] == [2000, 4000, 64000, 1000]
    assert [csv_lines()["lwf"][name] for name in names] == ["80.0", "", "", ""]
    assert load_results("runs").set_index("strategy").loc["er", names].tolist() == [2000, 4000, 64000, 1000]


def test_the_caption_counts_the_measurements_that_were_made(add):
    add(iterations=4, evaluations=20)
    folder = add("dgr", iterations=4, evaluations=20)
    folder.write_rows(row for row in folder.read_rows() if row.iteration % 2 == 0)
    assert "measured 4 times" in table().conditions
    assert flags(table()) == {"dgr": "Its accuracy was measured 2 times an experience."}


UNKNOWN = {"held_out": None, "copies": None, "images": None}


def test_a_held_out_fifth_and_its_copies_are_named_in_every_table(add, cli, no_figures):
    add(test_set=UNKNOWN)
    assert "may be a held-out fifth" in table().conditions
    add("dgr", test_set={"held_out": True, "copies": 12})
    texts = [cli("report", "runs").out]
    texts += [Path("results/report", name).read_text() for name in ("table.md", "table.tex", "index.html")]
    for text in texts:
        assert "scored on a held-out fifth" in text
        assert "test split" not in text
        assert "make up 12 of the 400 scored images" in text
    line = csv_lines()["introgan"]
    assert (line["scored_on"], line["test_copies"]) == ("scored on a held-out fifth", "12")


def test_a_built_in_benchmark_has_a_test_split(add):
    add(benchmark="mnist-2cls", test_set=UNKNOWN)
    assert "test split" in table().conditions


@pytest.mark.parametrize("beside_others", [False, True])
def test_imported_runs_claim_only_what_they_have(add, beside_others):
    add("Images", None, fid=(FID, 9), imported=True)
    if beside_others:
        add("Scores", 60, imported=True)
        add()
    report("runs", baseline="Images" if beside_others else None)
    rows, line = cells(table()), csv_lines()["Images"]
    assert [title for title, cell in rows["Images"].items() if cell.text] == ["Strategy", "Runs", "TA-FID[resnet18]"]
    assert flags(table())["Images"] == "Imported from other code's outputs, with no claim on budget or memory."
    assert not any(line.get(name) for name in ("final_acc", "state_bytes", "ms_per_step", "measured_steps"))
    assert "None" not in Path("results/report/index.html").read_text().partition("<img")[0]
    if beside_others:
        assert (rows["Scores"]["Final acc."].text, rows["Scores"]["TA-ACC"].text) == ("60.00", "")
        assert load_results("runs").ta_acc.isna().tolist() == [True, True, False]


def test_the_floor_stands_beside_a_fid_that_is_near_it(add):
    add("introgan", fid=(FID, 100), per_class={"fid_floor": 94, "real": 24})
    add("dgr", fid=(FID, 500), per_class={"fid_floor": 94, "real": 24})
    add("esgr", fid=(FID, 120), per_class={"fid_floor": None, "real": None})
    shown = [row["TA-FID[resnet18]"].text for row in cells(table()).values()]
    assert shown == ["100.00 (floor 94.00)", "500.00", "120.00 (floor 94.00)"]
    assert "against all (24 a class)" in notes(table())


def test_an_interval_says_what_it_is_over(add):
    for seed, accuracy in enumerate((70, 72)):
        add("dgr", accuracy, seed=seed)
    assert "interval over 2 seeds of one class order" in notes(table())
    for order, seed, accuracy in ((1, 0, 79), (1, 1, 80), (1, 2, 81), (2, 0, 90)):
        add("introgan", accuracy, order, seed)
    assert [row["TA-ACC"].text for row in cells(table()).values()] == ["85.00 ± 63.53", "71.00 ± 12.71 (over seeds)"]
    assert "2 class orders, with the seeds of each averaged first" in notes(table())


def test_logged_values_get_a_figure(add):
    add(logged={"loss": 1.5, "nan": float("nan")})
    assert report(Path("runs"), out="report") == Path("report/index.html")
    assert Path("report/figures/toy-training.png").exists()
