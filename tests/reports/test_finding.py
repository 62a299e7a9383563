"""No stored run vanishes, and none is misread."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clgen_bench import load_results
from clgen_bench.errors import UserError
from clgen_bench.reports.finding import find_runs
from clgen_bench.store.rows import Row
from tests.reports.fabricated import fabricate


def resave(folder, cell=lambda text: text, arrange=lambda lines: lines, **dialect):
    with folder.metrics_file.open(newline="") as file:
        header, *lines = csv.reader(file)
    with folder.metrics_file.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows([header, *([*map(cell, line)] for line in arrange(lines))])


def without_leading_zero(text):
    return str(int(text)) if text.isdecimal() else text


def test_a_score_that_is_newer_than_a_run_comes_from_its_rows(add):
    folder = add(accuracy=70)
    record = json.loads(folder.record_file.read_text())
    del record["summary"]["avg_acc"]
    folder.write_record(record)
    assert load_results("runs").avg_acc.tolist() == [70]


def test_links_are_followed_once_and_never_upwards(add):
    add()
    fabricate(Path("disk/far"), seed=1)
    fabricate(Path("not-asked-for"), seed=2)
    links = {"runs/a": "../disk", "runs/b": "../disk", "runs/up": "..", "disk/back": "../runs", "runs/gone": "nowhere"}
    for link, target in (links | {"runs/self": "self"}).items():
        Path(link).symlink_to(target)
    runs, left_out = find_runs(["runs"])
    assert [str(run.folder.path) for run in runs] == ["runs/0", "runs/a/far"]
    assert left_out == dict.fromkeys([Path("runs/gone"), Path("runs/self")], "it is a link to nothing")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(st.randoms(use_true_random=False), st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_a_spreadsheet_may_sort_and_resave_the_rows(add, random, delimiter, quoting):
    folder = add(accuracy=71.25, classes=["01", "2", "true", "0.50"], fid=("resnet18-a", 9.5), evaluations=3)
    written = folder.read_rows()

    def cell(text):
        text = {"true": "TRUE", "0.50": "0.5"}.get(text, without_leading_zero(text))
        return text if delimiter == "," else text.replace(".", ",")

    resave(
        folder, cell, lambda lines: [*random.sample(lines, len(lines)), [""] * 7], delimiter=delimiter, quoting=quoting
    )
    rows = folder.read_rows()
    assert sorted(rows, key=repr) == sorted(written, key=repr)
    for task in (1, 2):
        assert [row for row in rows if row.task == task] == [row for row in written if row.task == task]


@pytest.mark.parametrize(
    ("classes", "cell", "reason"),
    [
        (["01", "1", "c", "d"], without_leading_zero, "merged classes"),
        (["01", "001", "c", "d"], without_leading_zero, "'1' is none of the run's classes"),
        (["1-2", "b", "c", "d"], lambda text: text.replace("1-2", "2-Jan"), "'2-Jan' is none"),
        (["NA", "b", "c", "d"], lambda text: text.replace("NA", ""), "'' is none"),
        ("abcd", lambda text: text.replace("71.256", "71.26"), "does not give the ta_acc"),
        ("abcd", lambda text: text.replace("1048576", "1.05E+06"), "does not give the state_bytes"),
    ],
)
def test_what_a_spreadsheet_has_lost_is_refused_by_name(add, classes, cell, reason):
    folder = add(accuracy=71.256, classes=classes)
    resave(folder, cell)
    with pytest.raises(UserError, match=reason):
        folder.read_rows()
    runs, left_out = find_runs([folder.path])
    assert not runs
    assert reason in left_out[folder.path]


def test_rows_that_were_added_later_keep_their_place(add):
    folder = add(fid=("resnet18-a", 9))
    rows = [*folder.read_rows(), Row(1, 100, "kid", "resnet18-a", None, "a", 0.1)]
    folder.write_rows(rows)
    assert folder.read_rows() == rows


def test_the_files_are_written_though_nobody_reads_the_output(add):
    add(accuracy=None, imported=True)  # it has no figures, which saves time
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-m", "clgen_bench", "report", "runs"], stdout=writer)
    os.close(writer)
    assert Path("results/report/index.html").exists()
