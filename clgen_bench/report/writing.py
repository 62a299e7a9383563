"""Puts a report together and writes its files."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
import matplotlib

from clgen_bench.errors import UserError, unknown
from clgen_bench.files import lock_for, safe_name, write
from clgen_bench.report import formats
from clgen_bench.report.canvas import Picture
from clgen_bench.report.comparison import Comparison, compare
from clgen_bench.report.curves import curve_figures
from clgen_bench.report.finding import find_runs
from clgen_bench.report.panels import class_figures
from clgen_bench.report.reference import matching_reference, with_published
from clgen_bench.report.style import RC, line_styles, strategy_colours
from clgen_bench.report.table import lay_out

_MANIFEST = ".clgen-bench-report"
"""Lists the files of the last report, which alone the next one may replace."""


def make_report(
    *folders: str | Path, out: str | Path = "results/report", baseline: str | None = None, reference: bool = False
) -> Path:
    """What `clgen-bench report` does, with its flags as keywords. Returns the web page's path."""
    write_report(list(map(Path, folders)), Path(out), baseline, reference)
    return Path(out, "index.html")


def write_report(folders: Sequence[Path], out: Path, baseline: str | None = None, reference: bool = False) -> None:
    runs, left_out = find_runs(folders)
    if not runs:
        why = "".join(f"; {path}: {reason}" for path, reason in list(left_out.items())[:3])
        raise UserError(f"there is no finished run below {', '.join(map(str, folders))}{why}")
    comparisons = compare(with_published([*runs, *(matching_reference(runs) if reference else [])]), left_out)
    paired = [(comparison, comparison.find(baseline) if baseline else None) for comparison in comparisons]
    if baseline and not any(entry for _, entry in paired):
        raise unknown(
            "baseline", baseline, dict.fromkeys(entry.label for each in comparisons for entry in each.entries)
        )
    tables = [lay_out(*pair) for pair in paired]

    colours = strategy_colours(comparisons)
    files = {
        "table.md": formats.as_markdown(tables, left_out).encode(),
        "table.tex": formats.as_latex(tables).encode(),
        "table.csv": formats.as_csv(paired).encode(),
    }
    parts = []
    for comparison, table, prefix in zip(comparisons, tables, _prefixes(comparisons), strict=True):
        pictures = _draw(comparison, colours)
        for picture in pictures:
            stem = f"figures/{prefix}-{safe_name(picture.name)}"
            files |= {f"{stem}.png": picture.png, f"{stem}.pdf": picture.pdf}
        parts.append((table, [colours[entry.strategy] for entry in comparison.entries], pictures))
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    pages.filters["base64"] = lambda content: base64.b64encode(content).decode()
    files["index.html"] = pages.get_template("index.html.jinja").render(parts=parts, left_out=left_out).encode()
    _replace_report(out, files)
    formats.print_tables(tables, left_out)  # last, since the reader of a pipe may have left
    print(out / "index.html")


def _draw(comparison: Comparison, colours: dict[str, str]) -> list[Picture]:
    styles = line_styles(comparison.entries, colours)
    with matplotlib.rc_context(RC):
        return [*curve_figures(comparison, styles), *class_figures(comparison, styles)]


def _prefixes(comparisons: list[Comparison]) -> list[str]:
    """The benchmark's name, and a hash of the conditions if it has several tables."""
    names = [safe_name(comparison.conditions.benchmark) for comparison in comparisons]
    digests = (hashlib.sha256(repr(comparison.conditions).encode()).hexdigest()[:6] for comparison in comparisons)
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}-{digest}" for name, digest in zip(names, digests, strict=True)]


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
