"""`make docs`: the docs' tables and figures, from the runs in results/reference.

A page marks a table by `<!-- full FOLDERS -->` or `<!-- brief FOLDERS -->`, and `<!-- end -->`. The folders are
patterns below results/reference. After them, `: SCORES` chooses the columns.
"""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from clgen_bench.reports.columns import columns_of
from clgen_bench.reports.comparison import compare
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.formats import as_markdown
from clgen_bench.reports.layout import Layout
from clgen_bench.reports.reference import with_published
from clgen_bench.reports.table import tables_of
from clgen_bench.reports.view import views_of
from clgen_bench.reports.writing import report
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = ROOT / "results/reference"
TABLE = re.compile(r"(<!-- (full|brief) (.*?) -->\n).*?(?=<!-- end -->)", re.S)
FIGURES = {
    "introgan-plus introgan dgr": ["samples"],
    "introgan-plus introgan mergan-jtr dgr icarl er subset joint": [
        "accuracy",
        "fid-resnet18",
        "classes-seen",
    ],
}


def runs_in(patterns):
    for pattern in patterns.split():
        runs, left_out = find_runs(sorted(REFERENCE.glob(pattern)))
        assert runs, pattern
        assert not left_out
        yield from with_published(runs)


def table_of(kind, patterns):
    patterns, _, scores = patterns.partition(" : ")
    (view,) = views_of(compare(runs_in(patterns), {}), Layout())
    brief = [column for column in view.columns if column.shown == "always" or column.score == "runs"]
    chosen = [column for score in scores.split() for column in columns_of(view.comparison) if column.score == score]
    (table,) = tables_of(view, chosen or (view.columns if kind == "full" else brief))
    # The page has a heading of its own, and before a brief table it states the conditions too.
    return as_markdown([table], {}).split("\n\n", 1 if kind == "full" else 2)[-1]


def with_fresh_tables(text):
    return TABLE.sub(lambda found: f"{found[1]}\n{table_of(found[2], found[3])}\n", text)


def draw_figures():
    for strategies, names in FIGURES.items():
        with TemporaryDirectory() as out:
            report(*(REFERENCE / "fmnist-2cls" / strategy for strategy in strategies.split()), out=out)
            for name in names:
                (figure,) = Path(out).glob(f"figures/fmnist-2cls-{name}*.png")
                shutil.copy(figure, ROOT / f"docs/figures/{name}.png")


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text()))
    draw_figures()
