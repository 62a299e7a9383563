"""The tables as LaTeX, fitted to a paper's column or page without scaling. Users' names stay text."""

import re
import warnings
from collections import Counter
from functools import cache
from typing import NamedTuple

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from clgen_bench.reports.formats import one_line
from clgen_bench.reports.table import Cell, Table, column_groups

_COLUMN, _PAGE = 229, 469
"""In points, as in LaTeX's two-column article. Most conferences allow a little more."""
_GAP = {_COLUMN: 4, _PAGE: 9}
"""The least space between two columns."""
_BOLD, _SMALL = 1.15, 0.86
"""Widths, relative to the table's own type."""

_ESCAPES = str.maketrans(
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


class _Box(NamedTuple):
    latex: str
    width: float


def as_latex(tables: list[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    used = Counter[str]()
    for table in tables:
        used[table.label] += 1
        lines += _float(table, table.label + (f"-{used[table.label]}" if used[table.label] > 1 else ""))
    return "\n".join(lines)


def _float(table: Table, label: str) -> list[str]:
    """The first form that fits. A margin beneath its mean takes less width than one beside it."""
    words = (word for row in table.rows for word in re.split(r"(?<=[ :=])", row[0].value + row[0].marks))
    names = max(map(_points, ["Strategy", *words]))
    for room, beneath in ((_COLUMN, False), (_COLUMN, True), (_PAGE, False), (_PAGE, True)):
        scores = [list(map(_heading, table.header[1:])), *([_score(c, beneath) for c in row[1:]] for row in table.rows)]
        widths = [names, *(max(box.width for box in column) + _GAP[room] for column in zip(*scores, strict=True))]
        if sum(widths) <= room:
            break
    environment, conditions = "table" if room == _COLUMN else "table*", f"{table.title}: {table.conditions}."
    lines = [
        rf"\begin{{{environment}}}",
        rf"\caption{{{_text(table.caption or conditions)}}}",
        rf"\label{{{label}}}",
        r"\smallskip\fontsize{8}{9.5}\selectfont",
        r"\setlength{\tabcolsep}{1pt}",
        r"\def\stack#1{\begin{tabular}[t]{@{}r@{}}#1\end{tabular}}",
    ]
    for group in column_groups(widths, room):
        rows = [[row[column - 1].latex for column in group[1:]] for row in scores]
        lines += _tabular(table, rows, room - sum(widths[column] for column in group[1:]))
    notes = [_mark(note.mark) + _text(note.text) for note in table.plain_notes]
    notes = [_text(conditions), *notes] if table.caption else notes
    return [*lines, r"\fontsize{7}{8}\selectfont", *notes, rf"\end{{{environment}}}", ""]


def _tabular(table: Table, scores: list[list[str]], room_for_names: float) -> list[str]:
    wrapped = {row[0] for row in table.rows if _points(row[0].value + row[0].marks) > room_for_names}
    first = f"p{{{int(room_for_names)}pt}}" if wrapped else "l"
    header, *body = scores
    lines = [
        rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{first}{'r' * len(header)}@{{}}}}",
        r"\toprule",
        " & ".join(["Strategy", *header]) + r" \\",
    ]
    for section in table.sections:
        lines.append(r"\midrule")
        for row in section:
            name = _text(row[0].value)
            if row[0] in wrapped:
                name = r"\raggedright\hangindent=1em " + re.sub(r"([:=])", r"\1\\allowbreak{}", name)
            lines.append(" & ".join([name + _mark(row[0].marks), *body.pop(0)]) + r" \\")
    return [*lines, r"\bottomrule", r"\end{tabular*}\par\smallskip"]


def _heading(title: str) -> _Box:
    """A unit or a FID's definition gets a line of its own, as does each word of a long title."""
    parts = re.split(r" ?(?=[(\[])| (?=diff\.$)", title)
    lines = [word for part in parts for word in (part.split() if len(part) > 10 else [part]) if word]
    return _stacked([_Box(_text(line), _points(line)) for line in lines or [""]])


def _score(cell: Cell, margin_beneath: bool) -> _Box:
    value = re.sub(r"^[-+]", r"$\g<0>$", cell.value)
    latex = (rf"\textbf{{{value}}}" if cell.best else value) + _mark(cell.marks)
    width = _points(cell.value.replace("-", "+")) * (_BOLD if cell.best else 1) + _SMALL * _points(cell.marks)
    lines = [_Box(latex, width)]
    margin = _Box(rf"$\scriptstyle\pm{cell.margin}$", _SMALL * _points(f"+{cell.margin}"))
    if cell.margin:
        lines = [*lines, margin] if margin_beneath else [_Box(latex + margin.latex, width + margin.width)]
    remarks = [_Box(rf"\fontsize{{6}}{{7}}\selectfont {_text(each)}", _SMALL * _points(each)) for each in cell.remarks]
    return _stacked(lines + remarks)


def _stacked(lines: list[_Box]) -> _Box:
    latex = r"\\[-2pt]".join(line.latex for line in lines)
    return _Box(rf"\stack{{{latex}}}" if len(lines) > 1 else latex, max(line.width for line in lines))


def _mark(marks: str) -> str:
    return rf"\textsuperscript{{{marks}}}" if marks else ""


def _text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_ESCAPES))


@cache
def _points(text: str) -> float:
    """In 8-point Computer Modern, which is wider than Times and than its own 10-point design scaled down."""
    with warnings.catch_warnings(action="ignore"):
        return text_to_path.get_text_width_height_descent(text, FontProperties(["cmr10"], size=8.6), False)[0]
