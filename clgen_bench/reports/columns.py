"""The scores that tables and figures can show. A new score is one more `Column`."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from clgen_bench.reports.comparison import Comparison, Entry
from clgen_bench.store.rows import variant_of


class Column(NamedTuple):
    score: str
    """Its name in `Run.scores`, and for --columns."""
    title: str
    higher_is_better: bool | None
    """None where rows are not ranked."""
    digits: int = 2
    unit: float = 1
    shown: Literal["always", "if there is room", "on request"] = "if there is room"
    """A paper's column has no room, and table.csv has every score."""
    curve: str | None = None
    """A metric whose mean at each experience's end gets a figure."""
    floor: str | None = None
    """The score that says what a perfect method would get."""
    ceiling: str | None = None
    """The score that real images get, which is always shown with it."""
    cost: bool = False
    """It gets a panel in the figure of costs."""
    timed: bool = False
    """It depends on the machine."""
    of_row: Callable[[Entry], float | None] | None = None
    """For a figure that is not a mean over runs."""
    variant: str | None = None
    """For a score of images, the id of its FID definition."""
    code: str | None = None
    """For a user's metric, the id of its code."""

    @property
    def variant_of_rows(self) -> str | None:
        return variant_of(self.variant, self.code)

    @property
    def key(self) -> str:
        return self.key_of(self.score)

    def key_of(self, score: str) -> str:
        return f"{score}[{self.variant_of_rows}]" if self.variant_of_rows else score

    def rounded(self, value: float) -> float:
        return round(value / self.unit, self.digits) + 0.0  # no -0.00

    def has(self, entry: Entry) -> bool:
        return self.of_row(entry) is not None if self.of_row else bool(entry.values(self.key))


def _settings_tried(entry: Entry) -> int | None:
    return max((run.record["tuning"]["tried"] for run in entry.runs if "tuning" in run.record), default=None)


_ACCURACY = (
    Column("runs", "Runs", None, digits=0, of_row=lambda entry: len(entry.runs)),
    Column("settings_tried", "Settings tried", None, digits=0, shown="always", of_row=_settings_tried),
    Column("final_acc", "Final acc.", True, shown="always"),
    Column("ta_acc", "TA-ACC", True, shown="always"),
    Column("avg_acc", "Avg. acc.", True),
    Column("forgetting", "Forgetting", False),
    Column("backward_transfer", "BWT", True),
)
_IMAGES = (
    Column("ta_fid", "TA-FID", False, shown="always", floor="ta_floor"),
    Column("final_fid", "Final FID", False, shown="on request", floor="final_floor"),
    # Not ranked: real images score about 2, and a blur scores 0.
    Column("final_copies", "Copies (%)", None, digits=1, curve="copies"),
    Column("final_fidelity", "Fidelity", True, digits=1, curve="fidelity"),
    Column("final_cas", "CAS", True, digits=1, curve="cas", ceiling="final_cas_ceiling"),
    Column("final_kid", "KID", False, digits=4, curve="kid"),
    Column("final_precision", "Precision", True, digits=3, curve="precision"),
    Column("final_recall", "Recall", True, digits=3, curve="recall"),
)
"""Each gets a column for each FID definition."""
_COST = (
    Column("state_bytes", "Memory (MiB)", False, unit=2**20, shown="always", cost=True),
    Column("train_flops", "Training (TFLOP)", False, unit=1e12, cost=True),
    Column("train_seconds", "Training (s)", False, digits=0, cost=True, timed=True),
    Column("ms_per_step", "Step (ms)", False, digits=1, timed=True),
)
_PUBLISHED = Column("published_ta_acc", "Published TA-ACC", None, shown="always", of_row=lambda entry: entry.published)


def columns_of(comparison: Comparison) -> list[Column]:
    """Those in which some row has a value."""
    images = [
        column._replace(title=_title(column, variant, comparison), variant=variant)
        for variant in comparison.fid_definitions
        for column in _IMAGES
    ]
    return [
        column._replace(higher_is_better=None) if column.timed and len(comparison.machines) > 1 else column
        for column in (*_ACCURACY, *images, *_of_users(comparison, images), *_COST, _PUBLISHED)
        if any(map(column.has, comparison.entries))
    ]


def _title(column: Column, variant: str, comparison: Comparison) -> str:
    on_pixels = column.score == "final_copies" and len(comparison.fid_definitions) == 1
    return column.title if on_pixels else f"{column.title}[{comparison.fid_name(variant)}]"


def _of_users(comparison: Comparison, images: list[Column]) -> Iterator[Column]:
    """As the records describe them. The code's id joins a title that would not tell two columns apart."""
    stored = {
        (each["name"], each["code"], each["fid_variant"] or ""): each
        for run in comparison.runs
        for each in run.record["metric_definitions"]
        if each["fid_variant"] in (None, *comparison.fid_definitions)
    }
    titles = {(name, code): each["title"] for (name, code, _), each in stored.items()}
    ours = {column.title for column in (*_ACCURACY, *_IMAGES, *images, *_COST, _PUBLISHED)} | {"Strategy"}
    shared_names, shared_titles = Counter(name for name, _ in titles), Counter([*titles.values(), *ours])
    for (name, code, variant), each in sorted(stored.items()):
        ambiguous = shared_names[name] > 1 or shared_titles[each["title"]] > 1
        details = ", ".join(filter(None, (variant and comparison.fid_name(variant), code if ambiguous else None)))
        title = each["title"] + (details and f"[{details}]")
        yield Column(
            f"final_{name}",
            title,
            each["higher_is_better"],
            each["digits"],
            curve=name,
            variant=variant or None,
            code=code,
        )
