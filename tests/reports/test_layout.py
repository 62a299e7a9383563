"""Choosing, ordering and renaming rows and columns."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench.reports.layout import Layout
from clgen_bench.reports.writing import report
from tests.reports.reading import cells, csv_lines, table, tables


@pytest.fixture(autouse=True)
def runs(add, no_figures):
    add("introgan", 80, fid=("resnet18-a", 30))
    add("er", 70, lr=0.1, selection="min")
    add("er", 60, lr=0.2)
    add("joint", 90)


def test_flags_a_file_and_python_give_the_same_report(cli):
    rows = "joint, er (lr=0.1, selection=min)=ER (fast),introgan=IntroGAN"
    caption = ["--caption", "100% ours: $x$", "--label", "tab:main", "--baseline", "IntroGAN"]
    cli("report", "runs", "--out", "flags", "--rows", rows, "--columns", "ta_fid=FID", "--columns", "ta_acc", *caption)
    Path("paper.yaml").write_text(
        "rows:\n- joint\n- er (lr=0.1, selection=min): ER (fast)\n- introgan: IntroGAN\n"
        "columns: [ta_fid: FID, ta_acc]\ncaption: '100% ours: $x$'\nlabel: overridden\nbaseline: introgan\n"
    )
    cli("report", "runs", "--out", "file", "--layout", "paper.yaml", "--label", "tab:main")
    report("runs", out="python", layout="paper.yaml", label="tab:main", columns={"ta_fid": "FID", "ta_acc": None})
    for name in ("table.md", "table.tex", "table.csv"):
        assert len({Path(out, name).read_text() for out in ("flags", "file", "python")}) == 1
    assert list(csv_lines("file")) == ["joint", "ER (fast)", "IntroGAN"]
    assert csv_lines("file")["ER (fast)"]["final_acc_diff"] == "-10.0"
    latex = Path("file/table.tex").read_text()
    for part in (r"\caption{100\% ours: \$x\$}", r"\label{tab:main}", r"\label{tab:main-diff}", "100 steps of batch"):
        assert part in latex
    assert "Strategy & FID & TA-ACC \\\\" in latex


def test_a_strategys_name_stands_for_all_its_rows():
    assert list(cells(table(rows="er=ER"))) == ["ER (lr=0.1, selection=min)", "ER (lr=0.2, selection=max)"]


def test_a_strategy_with_one_row_takes_just_its_new_name(add):
    add("derpp", lr=0.3)
    add("derpp", lr=0.4, iterations=5)
    assert [list(cells(each)) for each in tables(rows="derpp=DER++")[0]] == [["DER++"], ["DER++"]]


def test_the_baseline_need_not_be_shown():
    (_, differences), _ = tables(rows="introgan", baseline="joint")
    assert cells(differences)["introgan"]["Final acc. diff."].text == "-10.00"


def test_a_column_is_of_every_fid_definition_or_of_one(add):
    add("dgr", fid=("inception-b", 5))
    assert table(columns="final_fid=FID").header[1:] == ["FID[inception]", "FID[resnet18]"]
    assert table(columns="ta_fid[inception]=FID,runs").header[1:] == ["FID", "Runs"]


def test_a_table_without_the_chosen_rows_is_dropped_and_labels_stay_unique(add):
    add("introgan", iterations=5)
    assert len(tables(rows="joint")[0]) == 1
    report("runs", label="tab:a", columns="ta_fid")
    latex = Path("results/report/table.tex").read_text()
    assert [latex.count(rf"\label{{{label}}}") for label in ("tab:a", "tab:a-2")] == [1, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "introgna"], "did you mean 'introgan'"),
        (["--columns", "final-acc"], "did you mean 'final_acc'"),
        (["--rows", "introgan=A,joint=A"], "two rows would both be called 'A'"),
        (["--columns", "ta_acc=A,final_acc=A"], "two columns would both be called 'A'"),
        (["--rows", "joint", "--baseline", "joint"], "no other row is in a table with the baseline 'joint'"),
        (["--label", "a}b"], "a label has only"),
        (["--layout", "typo.yaml"], "typo.yaml: unknown key 'colums'"),
    ],
)
def test_mistakes_are_named(cli, flags, message):
    Path("typo.yaml").write_text("colums: [ta_acc]")
    result = cli("report", "runs", *flags)
    assert (result.code, message in result.err) == (2, True), result


@given(
    st.dictionaries(
        st.from_regex(r"[a-z:]+( \(a=\[1, 2\], b=c\))?", fullmatch=True),
        st.sampled_from([None, "k=1 (x, y)"]),
        min_size=1,
    )
)
def test_any_rows_can_be_typed_as_a_flag(rows):
    typed = ",".join(f"{name}={new}" if new else name for name, new in rows.items())
    assert list(Layout(rows=typed).rows.items()) == list(rows.items())
