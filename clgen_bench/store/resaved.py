"""Undoes what a spreadsheet does to a metrics.csv, and refuses what cannot be undone."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from clgen_bench.store.migration import Record
from clgen_bench.store.rows import Row, summarise


def as_the_run_wrote(rows: list[Row], record: Record) -> list[Row]:
    """Raises ValueError if `rows` cannot be those of that record."""
    rows = in_time_order(_with_class_names(rows, [name for group in record["experiences"] for name in group]))
    if len({row[:-1] for row in rows}) < len(rows):
        raise ValueError("it has a measurement twice; a spreadsheet may have merged classes such as 01 and 1")
    if record["summary"]:
        for name, value in summarise(rows, record["fid_variant"]).items():
            stated = record["summary"].get(name)
            if stated is not None and (value is None or not math.isclose(value, stated, abs_tol=1e-6)):
                raise ValueError(f"it does not give the {name} of run.json; a spreadsheet may have rounded it")
    return rows


def in_time_order(rows: list[Row]) -> list[Row]:
    """Each curve's points in the order of training. Rows that already have that keep their places."""
    latest: dict[object, tuple[int, int]] = {}
    for row in rows:
        curve, time = row[2:-1], row[:2]
        if time < latest.get(curve, time):
            return sorted(rows, key=lambda row: (row.experience, row.iteration, row.task or 0))
        latest[curve] = time
    return rows


def _with_class_names(rows: Iterable[Row], classes: list[str]) -> list[Row]:
    alike = defaultdict(list)
    for name in classes:
        alike[_as_a_spreadsheet_reads(name)].append(name)

    @cache
    def restored(cell: str | None) -> str:
        candidates = [cell] if cell in classes else alike[_as_a_spreadsheet_reads(cell or "")]
        if len(candidates) != 1:
            raise ValueError(f"{cell or ''!r} is none of the run's classes; a spreadsheet may have changed it")
        return str(candidates[0])

    def mended(row: Row) -> Row:
        if row.metric == "confusion":
            return Row(*row[:3], restored(row.variant), row.task, restored(row.class_name), row.value)
        return Row(*row[:5], restored(row.class_name), row.value) if row.class_name else row

    return list(map(mended, rows))


def _as_a_spreadsheet_reads(text: str) -> str:
    """01 is 1 there, 0.50 is 0,5 in many countries, and true is TRUE."""
    try:
        return repr(float(text.replace(",", ".")))
    except ValueError:
        return text.strip().casefold()
