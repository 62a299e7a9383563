"""Measures a finished run's images again."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from clgen_bench.config.parsing import flatten, merge
from clgen_bench.config.protocol import FidSettings
from clgen_bench.data.definition import Definition
from clgen_bench.errors import UserError
from clgen_bench.metrics.meter import IN_FULL, ImageMeter, fid_samples
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.runs.plan import require_room
from clgen_bench.runs.progress import Show
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import summarise


def score_again(
    run: FinishedRun,
    settings: Mapping[str, Any],
    benchmark: str | Path | Definition | None = None,
    data_dir: Path | None = None,
    show: Show = lambda share, doing: None,
) -> str:
    """Add the measurements of one FID definition to the folder, and return the definition's id."""
    run.require_generator()
    wanted = fid_settings(run, settings)
    if wanted.extractor == "none":
        raise UserError("name the extractor to measure with, as in --fid resnet18")
    measure = ImageMeter(data := run.benchmark(benchmark, data_dir), wanted, run.device)
    with run.folder.locked():
        record, rows = run.folder.read_record(), run.folder.read_rows()
        record["fid_definitions"][measure.variant] = measure.definition
        run.folder.write_record(record)
        for experience in range(1, len(run.sizes) + 1):
            show((experience - 1) / len(run.sizes), f"experience {experience}")
            earlier = [row for row in rows if row.experience == experience]
            have = {(row.metric, row.class_name) for row in earlier if row.variant == measure.variant}
            if not {"kid", "cas"} <= {metric for metric, _ in have}:
                learner, last_step = run.learner_after(experience), max(row.iteration for row in earlier)
                drawn = fid_samples(learner, data, experience, wanted.samples)
                found = measure.measure(drawn, experience, learner.seed, IN_FULL)
                rows += [each.at(experience, last_step) for each in found if (each.metric, each.class_name) not in have]
                run.folder.write_rows(rows)
    return measure.variant


def fid_settings(run: FinishedRun, settings: Mapping[str, Any]) -> FidSettings:
    if other := [key for key in flatten(settings) if not key.startswith("fid.")]:
        raise UserError(
            f"a finished run's {other[0]} cannot change; only fid.samples, fid.precision and fid.weights can"
        )
    extractor = merge(settings).get("fid", {}).get("extractor")
    # A file of weights belongs to the extractor that it was given for.
    forgotten = {"fid.weights": None} if extractor not in (None, run.protocol.fid.extractor) else {}
    wanted = run.resolve(forgotten | dict(settings))[1].fid
    require_room(wanted, len(run.classes), run.shape.channels * run.shape.height * run.shape.width)
    return wanted


def final_image_scores(folder: RunFolder, variant: str) -> dict[str, float]:
    """`ta_fid`, and the mean over the classes of each measurement at the last experience's end."""
    rows = [row for row in folder.read_rows() if row.variant == variant]
    last, values = max(row.experience for row in rows), defaultdict(list)
    for row in rows:
        if row.experience == last:
            values[f"final_{row.metric}"].append(row.value)
    return {"ta_fid": summarise(rows, variant)["ta_fid"] or 0.0} | {name: fmean(each) for name, each in values.items()}
