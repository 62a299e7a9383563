"""The tables as Markdown, LaTeX, CSV and terminal output. In each, users' names stay text."""

import csv
import io
import re
from collections.abc import Sequence, Sized
from typing import Any

from rich.text import Text

from clgen_bench.report.cautions import cautions_for
from clgen_bench.report.comparison import Comparison, Entry
from clgen_bench.report.finding import LeftOut
from clgen_bench.report.table import Cell, Table, columns_of
from clgen_bench.report.terminal import columns_that_fit, print_table
from clgen_bench.store.folder import as_text_cell

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be read as its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    text = re.sub(r"([\\`*_|\[\]~$])", r"\\\1", _one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX))


def as_markdown(tables: list[Table], left_out: LeftOut) -> str:
    def cell(cell: Cell) -> str:
        text = f"**{_markdown(cell.text)}**" if cell.best else _markdown(cell.text)
        return text + (f" <sup>{cell.marks}</sup>" if cell.marks else "")

    lines = []
    for table in tables:
        rows = [list(map(_markdown, table.header)), [":--", *["--:"] * (len(table.header) - 1)]]
        for index, section in enumerate(table.sections):
            rows += [["*Bounds*", *[""] * (len(table.header) - 1)]] * index + [list(map(cell, row)) for row in section]
        lines += [f"## {_markdown(table.title)}", "", _markdown(table.caption), ""]
        lines += [f"| {' | '.join(row)} |" for row in rows] + [""]
        lines += [f"- {f'<sup>{mark}</sup> ' if mark else ''}{_markdown(text)}" for mark, text in table.notes] + [""]
    if left_out:
        lines += ["## Left out", "", *(f"- {_markdown(f'{path}: {why}')}" for path, why in left_out.items()), ""]
    return "\n".join(lines)


def as_latex(tables: list[Table]) -> str:
    def cell(cell: Cell) -> str:
        text = _latex(cell.text)
        text = re.sub(r"^-(?=\d)", "$-$", text)
        return (rf"\textbf{{{text}}}" if cell.best else text) + (
            rf"\textsuperscript{{{cell.marks}}}" if cell.marks else ""
        )

    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for table in tables:
        lines += [
            r"\begin{table*}",
            r"\centering",
            r"\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_latex(table.title)}: {_latex(table.caption)}.}}",
        ]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\toprule"]
        lines += [" & ".join(map(_latex, table.header)) + r" \\"]
        for section in table.sections:
            lines += [r"\midrule", *(" & ".join(map(cell, row)) + r" \\" for row in section)]
        notes = [(rf"\textsuperscript{{{mark}}}" if mark else "") + _latex(text) for mark, text in table.notes]
        lines += [
            r"\bottomrule",
            r"\end{tabular}}",
            r"\par\smallskip{\footnotesize",
            *notes,
            r"\par}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def as_csv(comparisons: list[tuple[Comparison, Entry | None]]) -> str:
    """A line for each row of each table, unrounded."""
    lines: list[dict[str, Any]] = []
    for comparison, baseline in comparisons:
        conditions = comparison.conditions._asdict() | {"sizes": " ".join(map(str, comparison.conditions.sizes))}
        for entry in comparison.entries:
            line: dict[str, Any] = conditions | {"strategy": entry.strategy, "row": entry.label, "bound": entry.bound}
            line |= {"runs": len(entry.runs), "baseline": baseline.label if baseline else None}
            line |= {"code": entry.runs[0].code, "scored_on": comparison.test_set.name}
            line |= {"test_images": comparison.test_set.images, "test_copies": comparison.test_set.copies}
            line |= {name: each.mean if (each := entry.estimate(name)) else None for name in entry.runs[0].measured}
            for column in columns_of(comparison, baseline):
                if estimate := column.estimate(entry):
                    name = f"{column.score}_diff" if column.baseline else column.score
                    line |= {name: estimate.mean, f"{name}_ci95": estimate.margin, f"{name}_n": estimate.runs}
            line |= {"published_ta_acc": entry.published} if entry.published else {}
            lines.append(line | {"notes": " ".join(each.text for each in cautions_for(entry, comparison))})
    names = sorted(dict.fromkeys(name for line in lines for name in line), key=lambda name: name == "notes")
    rows: list[list[Any]] = [names, *([line.get(name) for name in names] for line in lines)]
    cells = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def print_tables(tables: list[Table], left_out: LeftOut) -> None:
    def cell(cell: Cell) -> Text:
        return Text(
            _one_line(cell.text) + (f" [{cell.marks}]" if cell.marks else ""), style="bold" if cell.best else ""
        )

    for table in tables:
        sections = [[list(map(cell, row)) for row in section] for section in table.sections]
        title = _one_line(f"{table.title}: {table.caption}")
        rows: list[Sequence[Sized]] = [table.header, *(row for section in sections for row in section)]
        for columns in columns_that_fit([max(map(len, column)) for column in zip(*rows, strict=True)]):
            part = [[[row[column] for column in columns] for row in section] for section in sections]
            print_table([table.header[column] for column in columns], part, title)
            title = ""
        print("\n".join(_one_line(f"[{mark}] {text}" if mark else text) for mark, text in table.notes), end="\n\n")
    for path, why in left_out.items():
        print(_one_line(f"left out {path}: {why}"))
