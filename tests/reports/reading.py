"""The report of the folder runs/, as objects that a test can look into."""

import csv
from pathlib import Path

from clgen_bench.reports.comparison import compare
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.layout import Layout
from clgen_bench.reports.table import tables_of
from clgen_bench.reports.view import views_of


def views(**layout):
    runs, left_out = find_runs(["runs"])
    return views_of(compare(runs, left_out), Layout(**layout)), left_out


def tables(**layout):
    found, left_out = views(**layout)
    return [table for view in found for table in tables_of(view, view.columns)], left_out


def table(**layout):
    (only,), _ = tables(**layout)
    return only


def cells(table):
    return {row[0].text: dict(zip(table.header, row, strict=True)) for row in table.rows}


def flags(table):
    """The cautions of each row that has any."""
    notes = {note.mark: note.text for note in table.notes}
    marks = {label: row["Strategy"].marks for label, row in cells(table).items()}
    return {label: " ".join(notes[mark] for mark in own.split(",")) for label, own in marks.items() if own}


def notes(table):
    return " ".join(note.text for note in table.notes)


def csv_lines(out="results/report"):
    with Path(out, "table.csv").open(encoding="utf-8") as file:
        return {line["row"]: line for line in csv.DictReader(file)}
