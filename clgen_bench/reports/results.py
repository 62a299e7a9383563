"""Finished runs as DataFrames."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from clgen_bench.config.parsing import flatten
from clgen_bench.reports.finding import find_runs
from clgen_bench.reports.run import Run
from clgen_bench.store.folder import COLUMNS


def load_results(*folders: str | Path) -> pd.DataFrame:
    """One row for each finished run below `folders`: its folder, settings, code, measured budget and scores."""
    return pd.DataFrame(map(_line, _finished(folders)))


def load_metrics(*folders: str | Path) -> pd.DataFrame:
    """Every row of the finished runs' metrics.csv. The column `folder` joins it to `load_results`."""
    rows = [(str(run.folder.path), *row) for run in _finished(folders) for own in run.rows.values() for row in own]
    return pd.DataFrame(rows, columns=["folder", *COLUMNS]).astype({"task": "Int64"})


def _line(run: Run) -> dict[str, Any]:
    record = run.record
    departures = [record["departure"], *(record["measured"] or {}).get("departures", [])]
    facts = {
        "folder": str(run.folder.path),
        "code": run.code,
        "imported": record["imported"],
        "dataset_checksum": record["dataset_checksum"],
        "held_out": record["test_set"]["held_out"],
        "test_images": record["test_set"]["images"],
        "test_copies": record["test_set"]["copies"],
        "departure": "; ".join(filter(None, departures)) or None,
        **run.measured,
        **run.scores,
    }
    settings = {f"settings.{key}" if key in facts else key: value for key, value in flatten(run.config).items()}
    return {"folder": facts["folder"]} | settings | facts


def _finished(folders: Iterable[str | Path]) -> list[Run]:
    runs, left_out = find_runs(folders)
    for path, reason in left_out.items():
        warnings.warn(f"left out {path}: {reason}", stacklevel=3)
    return runs
