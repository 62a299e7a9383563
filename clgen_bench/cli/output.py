"""What the commands print of one run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from clgen_bench.reports.terminal import print_table
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.migration import Record
from clgen_bench.store.rows import MOSTLY_COPIES, OF_IMAGES, mean_at

if TYPE_CHECKING:
    from clgen_bench.metrics.scorer import Scorer

_LARGE_FLOOR = 0.2
"""The share of an FID from which on its floor is shown beside it."""


def print_scores(folder: RunFolder) -> None:
    record = folder.read_record()
    config, summary = record["config"], record["summary"]
    scores = {name: summary.get(name) for name in ("ta_acc", "avg_acc", "final_acc", "forgetting", "backward_transfer")}
    if variant := record["fid_variant"]:
        extractor = record["fid_definitions"][variant]["extractor"]
        scores |= {f"{name}[{extractor}]": summary.get(name) for name in OF_IMAGES}
    rows = [(name, f"{value:.2f}") for name, value in scores.items() if value is not None]
    others = [name for name in summary if name.startswith("final_") and name not in ("final_acc", *OF_IMAGES)]
    rows += [(name, f"{summary[name]:.5g}") for name in others if summary[name] is not None]
    if variant:
        rows += _on_images(folder, record)
    if not record["imported"]:
        rows.append(("state", f"{summary['state_bytes'] / 2**20:.2f} MiB"))
        rows.append(("training", f"{summary['train_seconds']:.0f} s"))
    if copies := record["test_set"]["copies"]:
        rows.append(("copies of training images", f"{copies:,} of the {record['test_set']['images']:,} scored"))
    departures = [record["departure"], *(record["measured"] or {}).get("departures", [])]
    rows += [("left the budget", departure) for departure in departures if departure]
    scored = "held-out fifth" if record["test_set"]["held_out"] else f"{config['split']} split"
    order = f"order {config['order']}" if config["order"] else "own order"
    title = f"{config['strategy']} on {config['benchmark']}: {config['profile']}, {order}, seed {config['seed']}"
    print_table(("score", scored), [rows], title)
    print(folder.path)


def _on_images(folder: RunFolder, record: Record) -> Iterator[tuple[str, str]]:
    rows, last, summary = folder.read_rows(record), len(record["experiences"]), record["summary"]
    floor, real = (
        mean_at((row for row in rows if row.metric == name), last, record["fid_variant"])
        for name in ("fid_floor", "real")
    )
    if floor is not None and floor >= _LARGE_FLOOR * summary["final_fid"]:
        yield "a perfect generator's FID", f"{floor:.2f}, with {real:.0f} real images a class"
    if (summary.get("final_copies") or 0) > MOSTLY_COPIES:
        yield "mostly copies", "its scores of images are those of training images"


def print_added_scores(folder: RunFolder, scorer: Scorer) -> None:
    from clgen_bench.runs.scoring import final_scores  # with torch

    digits = {f"final_{each.name}": each.cls.digits for each in scorer.metrics} | {"final_samples": 0, "final_real": 0}
    scores = [
        (name.replace("final_", "final ", 1), f"{value:.{digits.get(name, 2)}f}")
        for name, value in final_scores(folder, scorer).items()
    ]
    fid = scorer.fid
    title = f"[{fid.definition['extractor']}], {fid.samples} samples a class ({fid.variant})" if fid else ""
    print_table(("score", "mean over classes" if fid else ""), [scores], title)
    print(folder.metrics_file)
