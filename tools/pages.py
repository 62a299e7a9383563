"""`make docs`: the docs' tables and figures, from the runs in results/reference.

A page marks a table by `<!-- full FOLDERS -->` or `<!-- brief FOLDERS -->`, and `<!-- end -->`. The folders are
patterns below results/reference, and `FOLDER=62.85` gives its runs that published figure.
"""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from clgen_bench.report.comparison import compare
from clgen_bench.report.finding import find_runs
from clgen_bench.report.formats import as_markdown
from clgen_bench.report.reference import with_published
from clgen_bench.report.table import lay_out
from clgen_bench.report.writing import write_report
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = ROOT / "results/reference"
TABLE = re.compile(r"(<!-- (full|brief) (.*?) -->\n).*?(?=<!-- end -->)", re.S)
BRIEF_COLUMNS = ("Strategy", "Runs", "TA-ACC", "Final", "TA-FID", "Memory", "Published")
FIGURES = {
    "introgan-plus introgan dgr": ["samples"],
    "introgan-plus introgan mergan-jtr dgr icarl er subset joint": ["accuracy", "fid-resnet18", "classes-seen"],
}


def runs_in(patterns):
    for pattern in patterns.split():
        glob, _, figure = pattern.partition("=")
        runs, left_out = find_runs(sorted(REFERENCE.glob(glob)))
        assert runs, pattern
        assert not left_out
        yield from (replace(run, published=float(figure)) for run in runs) if figure else with_published(runs)


def table_of(kind, patterns):
    (comparison,) = compare(runs_in(patterns), {})
    table = lay_out(comparison, None)
    if kind == "full":
        return as_markdown([table], {}).split("\n\n", 1)[1]
    kept = [column for column, title in enumerate(table.header) if title.startswith(BRIEF_COLUMNS)]
    table.header = [table.header[column] for column in kept]
    table.sections = [[[row[column] for column in kept] for row in section] for section in table.sections]
    table.notes = [(mark, text) for mark, text in table.notes if mark or text.startswith("Published")]
    return as_markdown([table], {}).split("\n\n", 2)[2]


def with_fresh_tables(text):
    return TABLE.sub(lambda found: f"{found[1]}\n{table_of(found[2], found[3])}\n", text)


def draw_figures():
    for strategies, names in FIGURES.items():
        with TemporaryDirectory() as out:
            write_report([REFERENCE / "fmnist-2cls" / strategy for strategy in strategies.split()], Path(out))
            for name in names:
                (figure,) = Path(out).glob(f"figures/fmnist-2cls-{name}*.png")
                shutil.copy(figure, ROOT / f"docs/figures/{name}.png")


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text()))
    draw_figures()
