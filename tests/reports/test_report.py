import csv
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from clgen_bench import load_metrics, load_results
from clgen_bench.reports.formats import as_markdown
from tests.reports.fabricated import fabricate
from tests.reports.reading import cells, flags, tables


def test_means_bold_bounds_and_paired_differences(add):
    for seed, accuracy in enumerate((80, 82, 90)):
        add("introgan", accuracy, seed=seed, fid=("resnet18-a", 30))
    for seed, accuracy in ((0, 70), (1, 73), (5, 10)):
        add("dgr", accuracy, seed=seed, fid=("resnet18-a", 20))
    add("joint", 95)
    (table, differences), _ = tables(baseline="dgr")
    rows = cells(table)
    assert table.header[:3] == ["Strategy", "Runs", "Final acc."]
    assert [len(section) for section in table.sections] == [2, 1]
    assert (rows["introgan"]["Runs"].text, rows["introgan"]["TA-ACC"].text) == ("3", "84.00 ± 13.14")
    assert [row["TA-ACC"].best for row in rows.values()] == [True, False, False]
    assert [row["TA-FID[resnet18]"].best for row in rows.values()] == [False, True, False]
    assert [row["TA-ACC diff."].text for row in cells(differences).values()] == ["+9.50 ± 6.35 (n=2)", "+25.00"]
    assert rows["joint (all data, shared network)"]["Step (ms)"].text == "50.0"
    assert "| **84.00 ± 13.14** |" in as_markdown([table], {})


@pytest.mark.parametrize(
    "difference",
    [
        {"iterations": 200},
        {"width": 8},
        {"split": "validation"},
        {"images_per_class": 9},
        {"evaluations": 4},
        {"classes": "abcdef"},
        {"record": {"dataset_checksum": "e" * 64}},
    ],
)
def test_other_conditions_get_a_table_of_their_own(add, difference):
    add()
    add(seed=1, **difference)
    first, second = tables()[0]
    assert first.conditions != second.conditions
    assert [list(cells(table)) for table in (first, second)] == [["introgan"]] * 2


def test_other_settings_or_code_get_a_row_of_their_own(add):
    add()
    add(selection="min")
    for source in ("one", "two"):
        add("Mine", 50, code={"digest": source})
    add("er", 40, lr=0.1)
    labels = list(cells(tables()[0][0]))
    assert labels[:2] + labels[4:] == ["introgan (selection=max)", "introgan (selection=min)", "er (lr=0.1)"]
    assert len({label for label in labels if re.fullmatch(r"Mine \(code=\w+\)", label)}) == 2


def test_unlike_fids_never_share_a_column(add):
    for seed, fid in enumerate((("resnet18-a", 10), ("resnet18-b", 20), ("inception-c", 30), None)):
        add(seed=seed, fid=fid)
    row = cells(tables()[0][0])["introgan"]
    found = {name: cell.text for name, cell in row.items() if "FID" in name}
    assert found == {
        "TA-FID[resnet18-a]": "10.00 (n=1)",
        "TA-FID[resnet18-b]": "20.00 (n=1)",
        "TA-FID[inception]": "30.00 (n=1)",
    }


def test_what_is_left_out_is_said_with_the_reason(add):
    add()
    add(accuracy=10, fid=("resnet18-a", 5))
    add(seed=1, record={"status": "running"})
    add(seed=2, record={"format": 99})
    add(seed=3).record_file.write_text("{")
    cut = add(seed=4).metrics_file
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:5]))
    (table,), left_out = tables()
    row = cells(table)["introgan"]
    assert (row["Runs"].text, row["TA-ACC"].text, row["TA-FID[resnet18]"].text) == ("1", "80.00", "5.00")
    expected = ["repeats", "unfinished", "upgrade", "damaged", "does not give"]
    assert all(word in left_out[Path(f"runs/{number}")] for number, word in enumerate(expected, 1))


def test_rows_on_other_orders_or_budgets_are_flagged(add):
    for order in (1, 2):
        add(order=order)
        add("ddgr", order=order, record={"departure": "a U-Net"})
    add("dgr", order=2)
    (table,), _ = tables()
    notes = flags(table)
    assert notes.keys() == {"dgr", "ddgr"}
    assert notes["dgr"].endswith("order 2.")
    assert "a U-Net" in notes["ddgr"]


def test_the_files_of_a_report_and_names_that_stay_text(add, cli):
    name = r"=a<b>&_c|d%$\e$"
    add(name, classes=[name, "_x", "<y>", "z"], benchmark=name, fid=("resnet18-a", 9))
    add("dgr", classes=[name, "_x", "<y>", "z"], benchmark=name, fid=("resnet18-a", 9))
    result = cli("report", "runs", "runs/0", "--out", "report", "--baseline", "dgr")
    assert name in result.out
    assert "left out" not in result.out
    escaped = r"=a&lt;b&gt;&amp;_c|d%$\e$"
    assert f'<td style="text-align:left">{escaped}</td>' in MarkdownIt("js-default").render(
        Path("report/table.md").read_text()
    )
    page = Path("report/index.html").read_text()
    assert escaped in page
    assert name not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert r"a\textless{}b\textgreater{}\&\_c\textbar{}d\%\$\textbackslash{}e\$" in Path("report/table.tex").read_text()
    with Path("report/table.csv").open() as file:
        line = next(csv.DictReader(file))
    assert (line["strategy"], line["benchmark"], line["ta_acc"], line["ta_acc_diff"]) == (
        f"'{name}",
        f"'{name}",
        "80.0",
        "0.0",
    )
    kinds = [
        "accuracy",
        "classes-seen",
        "confusion",
        "cost",
        "fid-by-class-resnet18-a",
        "fid-resnet18-a",
        "shares-resnet18-a",
    ]
    for suffix in ("png", "pdf"):
        assert sorted(file.stem.partition("-")[2] for file in Path("report/figures").glob(f"*.{suffix}")) == kinds


def test_a_report_replaces_its_own_files_and_no_others(add, cli):
    folder = add(fid=("resnet18-a", 9))
    cli("report", "runs", "--out", "report")
    Path("report/figures/mine.png").write_text("mine")
    fabricate(folder.path)
    assert cli("report", "runs", "--out", "report").code == 0
    assert not list(Path("report/figures").glob("*fid*"))
    assert Path("report/figures/mine.png").exists()

    Path("table.tex").write_text("my paper")
    assert "would be overwritten" in cli("report", "runs", "--out", ".").err
    assert Path("table.tex").read_text() == "my paper"


def test_mistakes_are_named(add, cli):
    assert "no finished run" in cli("report", ".").err
    add()
    assert "did you mean 'introgan'" in cli("report", "runs", "--baseline", "intro").err


def test_dataframes(add):
    add(accuracy=70, classes=["NA", "01", "=x", "1"], fid=("resnet18-a", 9))
    add(seed=1, record={"status": "running"})
    with pytest.warns(UserWarning, match="unfinished"):
        results, metrics = load_results("runs"), load_metrics("runs")
    assert results[["strategy", "ta_acc", "ta_fid[resnet18-a]"]].values.tolist() == [["introgan", 70, 9]]
    assert set(metrics.merge(results, on="folder")["class"].dropna()) == {"NA", "01", "=x", "1"}
