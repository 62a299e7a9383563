"""Bold type, differences, and the LaTeX form."""

import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest
import scipy.stats

from clgen_bench.reports.cautions import Caution
from clgen_bench.reports.writing import report
from tests.reports.reading import cells, csv_lines, notes, table, tables
from tools.pages import REFERENCE

pytestmark = pytest.mark.usefixtures("no_figures")

EVERY_COLUMN = "runs,final_acc,ta_acc,avg_acc,forgetting,ta_fid,final_fid,state_bytes,train_seconds,ms_per_step"
ACCURACIES = {
    "best": [90, 70, 80, 60],
    "close": [91, 68, 80.5, 59],
    "steadily-worse": [89, 69.1, 79, 58.9],
    "worse-until-corrected": [88, 66, 77, 59],
    "joint": [99, 99, 99, 99],
}


@pytest.fixture
def four_orders(add):
    for name, accuracies in ACCURACIES.items():
        for order, accuracy in enumerate(accuracies, 1):
            add(name, accuracy, order)


def bold(title, **layout):
    return [label for label, row in cells(table(**layout)).items() if row[title].best]


def test_bold_is_the_best_and_what_a_corrected_paired_test_cannot_tell_from_it(four_orders):
    assert bold("Final acc.") == ["best", "close", "worse-until-corrected"]
    assert bold("Final acc.", rows="best,worse-until-corrected") == ["best"]


def test_differences_have_corrected_p_values(four_orders):
    report("runs", baseline="best")
    raw = scipy.stats.ttest_rel(ACCURACIES["steadily-worse"], ACCURACIES["best"]).pvalue
    assert float(csv_lines()["steadily-worse"]["final_acc_diff_p"]) == pytest.approx(3 * raw)  # joint does not count
    (scores, differences), _ = tables(baseline="best")
    assert differences.header[1:] == [f"{title} diff." for title in scores.header[2:]]
    starred = [label for label, row in cells(differences).items() if row["Final acc. diff."].marks]
    assert starred == ["steadily-worse", "joint (all data, shared network)"]


def test_untested_rows_are_mentioned_only_if_there_are_any(four_orders, add):
    for order in (1, 2):
        add("partial", 50, order)
    assert "cannot be tested" not in notes(table())
    add("single", 50)
    assert "cannot be tested" in notes(table())


def test_a_caution_can_keep_a_score_from_being_bold(add, monkeypatch):
    def cautions(entry, comparison):
        return [Caution("It copies.", never_bold=("ta_fid",))] if entry.strategy == "copier" else []

    monkeypatch.setattr("clgen_bench.reports.view.cautions_for", cautions)
    add("copier", 90, fid=("resnet18-a", 20))
    add("introgan", 80, fid=("resnet18-a", 40))
    assert (bold("Final acc."), bold("TA-FID[resnet18]")) == (["copier"], ["introgan"])


def test_times_from_unlike_machines_are_neither_ranked_nor_tested(add):
    for seed in (0, 1):
        add("introgan", seed=seed)
        add("er", seed=seed, steps=50)
    assert bold("Step (ms)") == ["introgan"]
    add("dgr", record={"threads": 64})
    assert bold("Step (ms)") == []
    assert not cells(tables(baseline="introgan")[0][1])["er"]["Step (ms) diff."].marks


def test_scores_that_were_measured_later_get_columns(add):
    add(fid=("resnet18-a", 20), per_class={"kid": 0.0123, "recall": 0.5})
    row = cells(table())["introgan"]
    assert (row["KID[resnet18]"].text, row["Recall[resnet18]"].text) == ("0.0123", "0.500")
    assert "Precision[resnet18]" not in row


def test_hashes_and_hardware_are_only_in_the_page_and_the_csv(add):
    add(fid=("resnet18-a", 20))
    report("runs")
    for name, expected in {"index.html": True, "table.csv": True, "table.tex": False, "table.md": False}.items():
        text = Path("results/report", name).read_text()
        assert ("dddddddd" in text, "a CPU" in text) == (expected, expected)


def latex_of_the_reference(**layout):
    report(REFERENCE / "fmnist-2cls", out="report", **layout)
    return Path("report/table.tex").read_text()


def test_the_default_latex_table_is_for_one_column_and_every_score_needs_the_page():
    latex = latex_of_the_reference(baseline="introgan")
    assert re.findall(r"\\begin\{(table\*?)\}", latex) == ["table", "table"]
    assert r"\label{tab:fmnist-2cls}" in latex
    assert "resizebox" not in latex
    assert r"\begin{table*}" in latex_of_the_reference(columns=EVERY_COLUMN)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_tex_sets_the_tables_within_their_width(add):
    for order, variant in product((1, 2), "abcd"):
        add(r"[a]&_%$\~^#{", 70 + order, order, fid=(f"resnet18-{variant}", 100 + order), per_class={"fid_floor": 60})
        add("avalanche:GenerativeReplay", 9 * order, order, lr=0.1)
    report("runs", out="odd", baseline="avalanche:GenerativeReplay")
    report("runs", out="wide", columns=EVERY_COLUMN)
    parts = [latex_of_the_reference(baseline="introgan"), latex_of_the_reference(columns=EVERY_COLUMN)]
    parts += [r"\input{odd/table}\input{wide/table}"]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text("\n".join([preamble, *parts, r"\end{document}"]))
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert r"Overfull \hbox" not in result.stdout
