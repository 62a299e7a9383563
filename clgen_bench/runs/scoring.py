"""Adds scores to a run from its saved models."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from clgen_bench.config.parsing import flatten, merge
from clgen_bench.config.protocol import FidSettings
from clgen_bench.data.definition import Definition
from clgen_bench.errors import UserError
from clgen_bench.learners.contract import Learner
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.scorer import BUILT_IN, Scorer
from clgen_bench.runs.extra_metrics import find_metrics
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.runs.plan import require_room
from clgen_bench.runs.progress import Show
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row, mean_at, summarise

LearnerAfter = Callable[[int], Learner]

_OF_TRAINING = {"logged", "accuracy", "confusion", "state_bytes"}
_BESIDE_SCORES = {"samples", "real", "fid_floor"}


def score_again(
    run: FinishedRun,
    settings: Mapping[str, Any],
    benchmark: str | Path | Definition | None = None,
    data_dir: Path | None = None,
    show: Show = lambda share, doing: None,
) -> Scorer:
    """Add the metrics that `settings` names, and if the run draws, all of ours under one FID definition."""
    settings = merge(settings)
    # Only the caller can name a metric. The folder may be a stranger's.
    extras = find_metrics(run.resolve({"extra_metrics": settings.pop("extra_metrics", [])})[1].extra_metrics)
    wanted = fid_settings(run, settings)
    if settings or not extras or any(each.of_images for each in extras):
        run.require_generator()
        if wanted.extractor == "none":
            raise UserError("name the extractor to measure with, as in --fid resnet18")
        fid = ImageMeter(data := run.benchmark(benchmark, data_dir), wanted, run.device)
    else:
        fid, data = None, run.benchmark(benchmark, data_dir)
    scorer = Scorer(data, fid, extras, BUILT_IN)
    with run.folder.locked():
        add_scores(run.folder, scorer, run.learner_after, show)
    return scorer


def add_scores(folder: RunFolder, scorer: Scorer, learner_after: LearnerAfter, show: Show) -> None:
    """To a finished run. It measures only what is missing, and replaces no row."""
    record, rows, experiences = folder.read_record(), folder.read_rows(), len(scorer.benchmark.sizes)
    if scorer.fid:
        record["fid_definitions"][scorer.fid.variant] = scorer.fid.definition
        folder.write_record(record)
    for experience in range(1, experiences + 1):
        show((experience - 1) / experiences, f"experience {experience}")
        earlier = [row for row in rows if row.experience == experience]
        keys, have = {row[2:4] for row in earlier}, {row[:-1] for row in earlier}
        if scorer.keys - keys:
            found = scorer.measure_learner(learner_after(experience), experience, but=keys)
            last_step = max(row.iteration for row in earlier)
            rows += [row for each in found if (row := each.at(experience, last_step))[:-1] not in have]
            folder.write_rows(rows)
    others = [each for each in record["metric_definitions"] if each not in scorer.definitions]
    record["metric_definitions"] = others + scorer.definitions  # of several versions, the summary has the last
    if scorer.fid_variant != record["fid_variant"]:  # the summary keeps to the run's own FID definition
        scorer = Scorer(scorer.benchmark, None, scorer.extras)
    newer = {name: value for name, value in summarise(rows, record["fid_variant"]).items() if name.startswith("final_")}
    folder.write_record(record | {"summary": record["summary"] | newer | scorer.summary(rows)})


def as_if_unbroken(rows: Sequence[Row], scorer: Scorer, learner_after: LearnerAfter) -> list[Row]:
    """A resumed run may have begun with other metrics. Those experiences are measured again, with today's."""
    whole: list[Row] = []
    for experience in range(1, len(scorer.benchmark.sizes) + 1):
        own = [row for row in rows if row.experience == experience]
        if {row[2:4] for row in own if row.metric not in _OF_TRAINING | _BESIDE_SCORES} != scorer.keys:
            *before, state = (row for row in own if row.metric in _OF_TRAINING)
            found = scorer.measure_learner(learner_after(experience), experience)
            own = [*before, *(each.at(experience, state.iteration) for each in found), state]
        whole += own
    return whole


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


def final_scores(folder: RunFolder, scorer: Scorer) -> dict[str, float]:
    """`ta_fid`, and the mean over the classes of each of the scorer's measurements at the last experience's end."""
    rows, last = folder.read_rows(), len(scorer.benchmark.sizes)
    keys = scorer.keys | {(name, scorer.fid_variant) for name in _BESIDE_SCORES}
    scores = {"ta_fid": summarise(rows, scorer.fid_variant)["ta_fid"]} | {
        f"final_{name}": mean_at((row for row in rows if row.metric == name), last, variant)
        for name, variant in dict.fromkeys(row[2:4] for row in rows if row[2:4] in keys)
    }
    return {name: value for name, value in scores.items() if value is not None}
