"""The report of the folder runs/, as objects that a test can look into."""

import csv
from pathlib import Path

from clgen_bench.report.comparison import compare
from clgen_bench.report.finding import find_runs
from clgen_bench.report.table import lay_out


def tables(baseline=None):
    runs, left_out = find_runs(["runs"])
    return [lay_out(each, baseline and each.find(baseline)) for each in compare(runs, left_out)], left_out


def table():
    (only,), _ = tables()
    return only


def cells(table):
    return {row[0].text: dict(zip(table.header, row, strict=True)) for section in table.sections for row in section}


def flags(table):
    """The cautions of each row that has any."""
    notes = {note[0]: note[1] for note in table.notes}
    marks = {label: row["Strategy"].marks for label, row in cells(table).items()}
    return {label: " ".join(notes[mark] for mark in own.split(",")) for label, own in marks.items() if own}


def notes(table):
    return " ".join(note[1] for note in table.notes)


def csv_lines(out="results/report"):
    with Path(out, "table.csv").open(encoding="utf-8") as file:
        return {line["row"]: line for line in csv.DictReader(file)}
