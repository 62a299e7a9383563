"""Puts a report together and writes its files."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import matplotlib

from clgen_bench.errors import UserError
from clgen_bench.files import lock_for, safe_name, write
from clgen_bench.reports import formats
from clgen_bench.reports.canvas import Picture
from clgen_bench.reports.comparison import compare
from clgen_bench.reports.curves import curve_figures
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.fonts import fonts_for
from clgen_bench.reports.latex import as_latex
from clgen_bench.reports.layout import Layout
from clgen_bench.reports.panels import class_figures
from clgen_bench.reports.reference import matching_reference, with_published
from clgen_bench.reports.style import RC, row_styles
from clgen_bench.reports.table import tables_of
from clgen_bench.reports.varied import comparable_views, setting_figures
from clgen_bench.reports.view import View, views_of

Names = str | Sequence[str | Mapping[str, str]] | Mapping[str, str | None]

_MANIFEST = ".clgen-bench-report"
"""Lists the files of the last report, which alone the next one may replace."""


def report(
    *folders: str | Path,
    out: str | Path = "results/report",
    baseline: str | None = None,
    reference: bool | None = None,
    rows: Names | None = None,
    columns: Names | None = None,
    caption: str | None = None,
    label: str | None = None,
    layout: str | Path | None = None,
) -> Path:
    """What `clgen-bench report` does, with its flags as keywords. Returns the web page's path."""
    if not folders:
        raise UserError("name at least one folder with runs")
    asked = Layout.read(
        layout, baseline=baseline, reference=reference, rows=rows, columns=columns, caption=caption, label=label
    )
    write_report(list(map(Path, folders)), Path(out), asked)
    return Path(out, "index.html")


def write_report(folders: Sequence[Path], out: Path, layout: Layout | None = None) -> None:
    layout = layout or Layout()
    runs, left_out = find_runs(folders)
    if not runs:
        why = "".join(f"; {path}: {reason}" for path, reason in list(left_out.items())[:3])
        raise UserError(f"there is no finished run below {', '.join(map(str, folders))}{why}")
    runs += matching_reference(runs) if layout.reference else []
    views = views_of(compare(with_published(runs), left_out), layout)
    by_view = {view: tables_of(view, view.columns) for view in views}
    tables = [table for own in by_view.values() for table in own]
    files = {
        "table.md": formats.as_markdown(tables, left_out).encode(),
        "table.tex": as_latex([table for view in views for table in tables_of(view, view.paper_columns)]).encode(),
        "table.csv": formats.as_csv(views).encode(),
    }
    pictures = _draw(views)
    for view, own in pictures.items():
        for picture in own:
            stem = f"figures/{view.name}-{safe_name(picture.name)}"
            files |= {f"{stem}.png": picture.png, f"{stem}.pdf": picture.pdf}
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    parts = [(by_view[view], _colours(view), pictures.get(view, [])) for view in views]
    files["index.html"] = pages.get_template("index.html.jinja").render(parts=parts, left_out=left_out).encode()
    _replace_report(out, files)
    formats.print_tables(tables, left_out)  # last, since the reader of a pipe may have left
    print(out / "index.html")


def _draw(views: list[View]) -> dict[View, list[Picture]]:
    with matplotlib.rc_context(RC), fonts_for(name for view in views for name in view.names):
        pictures = {
            view: [*curve_figures(view, styles), *class_figures(view, styles)]
            for view in views
            for styles in [row_styles(view.drawn)]
        }
        for group in comparable_views(views):
            pictures[group[0]] += setting_figures(group)
    return pictures


def _colours(view: View) -> dict[str, str]:
    return {entry.title: style["color"] for entry, style in row_styles(view.drawn).items()}


def _replace_report(out: Path, files: dict[str, bytes]) -> None:
    manifest = out / _MANIFEST
    with lock_for(manifest):
        earlier = set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.exists() else set()
        if foreign := [name for name in files if name not in earlier and (out / name).exists()]:
            raise UserError(f"{out / foreign[0]} is not from a report and would be overwritten; choose another --out")
        for figure in (out / "figures").glob("*"):
            if f"figures/{figure.name}" in earlier:
                figure.unlink()
        write(manifest, "\n".join(files).encode())
        for name, content in files.items():
            write(out / name, content)
