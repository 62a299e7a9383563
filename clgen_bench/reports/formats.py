"""The tables as Markdown, CSV and terminal output. In each, users' names stay text."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from clgen_bench.reports.columns import columns_of
from clgen_bench.reports.estimates import Estimate
from clgen_bench.reports.finding import LeftOut
from clgen_bench.reports.table import Cell, Table, column_groups
from clgen_bench.reports.terminal import print_table, terminal_width
from clgen_bench.reports.view import View
from clgen_bench.store.folder import as_text_cell


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()


def _markdown(text: str) -> str:
    text = re.sub(r"([\\`*_|\[\]~$#])", r"\\\1", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(tables: list[Table], left_out: LeftOut) -> str:
    def raised(marks: str) -> str:
        return f"<sup>{_markdown(marks)}</sup>" if marks else ""

    def cell(cell: Cell) -> str:
        text = f"**{_markdown(cell.text)}**" if cell.best else _markdown(cell.text)
        return f"{text} {raised(cell.marks)}".strip()

    lines = []
    for table in tables:
        rows = [list(map(_markdown, table.header)), [":--", *["--:"] * (len(table.header) - 1)]]
        rows += [list(map(cell, row)) for row in table.rows]
        lines += [f"## {_markdown(table.title)}", ""]
        lines += [line for text in (table.caption, table.conditions) if text for line in (_markdown(text), "")]
        lines += [f"| {' | '.join(row)} |" for row in rows] + [""]
        lines += ["- " + f"{raised(note.mark)} {_markdown(note.text)}".strip() for note in table.plain_notes] + [""]
    if left_out:
        lines += ["## Left out", "", *(f"- {_markdown(f'{path}: {why}')}" for path, why in left_out.items()), ""]
    return "\n".join(lines)


def as_csv(views: list[View]) -> str:
    """A line for each row of each table, with every score under its own name, unrounded."""
    lines = [line for view in views for line in _csv_lines(view)]
    names = sorted(dict.fromkeys(name for line in lines for name in line), key=lambda name: name == "notes")
    rows: list[list[Any]] = [names, *([line.get(name) for name in names] for line in lines)]
    cells = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def _csv_lines(view: View) -> Iterator[dict[str, Any]]:
    def fields(name: str, estimate: Estimate) -> dict[str, Any]:
        over = f"{estimate.size} {estimate.over}" if estimate.size > 1 else None
        interval = {"_ci95": estimate.margin, "_n": estimate.runs, "_over": over}
        return {name: estimate.mean} | {name + suffix: value for suffix, value in interval.items()}

    conditions, test_set = view.comparison.conditions, view.comparison.test_set
    shared = conditions._asdict() | {"sizes": " ".join(map(str, conditions.sizes))}
    differences = {column: view.differences(column) for column in columns_of(view.comparison)}
    for entry in view.entries:
        line = shared | {"strategy": entry.strategy, "row": entry.new_name or entry.label, "bound": entry.bound}
        line |= {"runs": len(entry.runs), "baseline": view.baseline and (view.baseline.new_name or view.baseline.label)}
        for column, found in differences.items():
            if column.of_row:
                line[column.key] = column.of_row(entry)
            elif estimate := entry.estimate(column.key):
                line |= fields(column.key, estimate)
            for key in map(column.key_of, filter(None, (column.floor, column.ceiling))):
                if limit := entry.estimate(key):
                    line[key] = limit.mean
            if entry in found:
                line |= fields(f"{column.key}_diff", found[entry][0]) | {f"{column.key}_diff_p": found[entry][1]}
        line |= {name: each.mean if (each := entry.estimate(name)) else None for name in entry.runs[0].measured}
        yield line | {
            "scored_on": test_set.name,
            "test_images": test_set.images,
            "test_copies": test_set.copies,
            "code": entry.runs[0].code,
            "code_version": "; ".join(sorted({run.record["code_version"] for run in entry.runs})),
            "hardware": "; ".join(sorted({run.machine for run in entry.runs if run.machine})),
            "notes": " ".join(caution.text for caution in view.cautions[entry]),
        }


def print_tables(tables: list[Table], left_out: LeftOut) -> None:
    def cell(cell: Cell) -> Text:
        return Text(one_line(cell.text) + (f" [{cell.marks}]" if cell.marks else ""), style="bold" if cell.best else "")

    for table in tables:
        header = [Text(one_line(title)) for title in table.header]
        sections = [[list(map(cell, row)) for row in section] for section in table.sections]
        title = one_line(f"{table.title}: {table.conditions}")
        rows = [header, *(row for section in sections for row in section)]
        widths = [max(text.cell_len for text in column) + 2 for column in zip(*rows, strict=True)]
        for columns in column_groups(widths, terminal_width()):  # so that no number is broken
            part = [[[row[column] for column in columns] for row in section] for section in sections]
            print_table([header[column].plain for column in columns], part, title)
            title = ""
        notes = (f"[{note.mark}] {note.text}" if note.mark else note.text for note in table.plain_notes)
        print("\n".join(map(one_line, notes)), end="\n\n")
    for path, why in left_out.items():
        print(one_line(f"left out {path}: {why}"))
