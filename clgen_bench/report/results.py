"""Finds finished runs, and hands them over as objects or as DataFrames."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from clgen_bench.config.parsing import flatten
from clgen_bench.errors import UserError
from clgen_bench.store.folder import COLUMNS, Record, RunFolder
from clgen_bench.store.rows import Row, Summary, summarise

LeftOut = dict[Path, str]
"""Why each run that is not used is not."""


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    record: Record
    rows: list[Row]
    fids: dict[str, Summary]
    """The summary under each FID definition that has been measured to the end."""
    reference: bool = False
    """It came with the package."""
    published: float | None = None
    """The paper's TA-ACC for a reference run's method."""

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        record = folder.read_record()
        if record["status"] != "finished":
            raise UserError(f"it failed: {record.get('error')}" if record["status"] == "failed" else "it is unfinished")
        rows = folder.read_rows()
        for name, value in summarise(rows, record["fid_variant"]).items():
            stated = record["summary"][name]
            if value != stated and (value is None or stated is None or not math.isclose(value, stated, abs_tol=1e-6)):
                raise UserError(f"its metrics.csv does not give the {name} of its run.json")
        fid_rows = [row for row in rows if row.metric == "fid"]
        complete = {row.variant for row in fid_rows if row.experience == len(record["experiences"])}
        fids = {variant: summarise(fid_rows, variant) for variant in record["fid_definitions"] if variant in complete}
        return cls(folder, record, rows, fids)

    @property
    def config(self) -> dict[str, Any]:
        return self.record["config"]

    @property
    def order(self) -> tuple[str, ...]:
        return tuple(self.config["class_order"])

    @property
    def scores(self) -> dict[str, float | None]:
        """The summary, with a pair of FIDs for each definition."""
        scores = {name: value for name, value in self.record["summary"].items() if not name.endswith("_fid")}
        steps = sum(row.iteration for row in self.rows if row.metric == "state_bytes")
        scores["ms_per_step"] = 1000 * scores["train_seconds"] / max(1, steps)
        for variant, summary in self.fids.items():
            scores |= {f"{name}[{variant}]": summary[name] for name in ("ta_fid", "final_fid")}
        return scores


def find_runs(folders: Iterable[str | Path]) -> tuple[list[Run], LeftOut]:
    found: dict[Path, RunFolder] = {}
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise UserError(f"there is no folder {folder}")
        for file in sorted(folder.rglob("run.json")):
            found.setdefault(file.resolve(), RunFolder(file.parent))
    runs, left_out = [], {}
    for run_folder in found.values():
        try:
            runs.append(Run.read(run_folder))
        except UserError as error:
            left_out[run_folder.path] = str(error)
        except (KeyError, TypeError, IndexError) as error:
            left_out[run_folder.path] = f"its files are incomplete ({type(error).__name__}: {error})"
    return runs, left_out


def load_results(*folders: str | Path) -> pd.DataFrame:
    """One row for each finished run below `folders`: its folder, its settings and its scores."""
    return pd.DataFrame(
        {"folder": str(run.folder.path), **flatten(run.config), "dataset_checksum": run.record["dataset_checksum"]}
        | run.scores
        for run in _finished(folders)
    )


def load_metrics(*folders: str | Path) -> pd.DataFrame:
    """Every row of the finished runs' metrics.csv. The column `folder` joins it to `load_results`."""
    rows = [(str(run.folder.path), *row) for run in _finished(folders) for row in run.rows]
    return pd.DataFrame(rows, columns=["folder", *COLUMNS]).astype({"task": "Int64"})


def _finished(folders: Iterable[str | Path]) -> list[Run]:
    runs, left_out = find_runs(folders)
    for path, reason in left_out.items():
        warnings.warn(f"left out {path}: {reason}", stacklevel=3)
    return runs
