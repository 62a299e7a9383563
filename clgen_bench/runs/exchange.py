"""A run from what other code wrote after each experience, and the same files from one of our runs."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clgen_bench.config.layers import configure
from clgen_bench.config.settings import Settings
from clgen_bench.data.definition import Definition
from clgen_bench.data.exchange import class_files, new_folder, read_pictures, write_class_folders
from clgen_bench.data.images import ImageSet
from clgen_bench.data.stream import Benchmark
from clgen_bench.devices.choice import choose_device
from clgen_bench.errors import UserError
from clgen_bench.files import write
from clgen_bench.metrics.accuracy import accuracies, confusions
from clgen_bench.metrics.drawing import FidSamples
from clgen_bench.metrics.grids import COLUMNS, as_png
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.scorer import BUILT_IN, Scorer, scores_on_test_images
from clgen_bench.runs.earlier import START_OVER, code_version, stored_record
from clgen_bench.runs.extra_metrics import extra_metrics
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.runs.plan import Request, Task, checked_start
from clgen_bench.runs.progress import Show
from clgen_bench.runs.record import library_versions, task_record
from clgen_bench.runs.scoring import fid_settings
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row, summarise

_SCORES = ("scores.npy", "scores.csv")


def export_run(
    run: FinishedRun,
    out: Path,
    settings: Mapping[str, Any],
    benchmark: str | Path | Definition | None = None,
    data_dir: Path | None = None,
    show: Show = lambda share, doing: None,
) -> None:
    """The scores and the images that the run's own measurements were made on."""
    data = run.benchmark(benchmark, data_dir)
    samples = FidSamples(data, fid_settings(run, settings).samples)
    with new_folder(out) as root:
        about = {"split": run.protocol.split, "experiences": run.record["experiences"]}
        write(root / "benchmark.json", json.dumps(about, indent=2).encode())
        for experience in range(1, len(data.seen) + 1):
            show((experience - 1) / len(data.seen), f"experience {experience}")
            learner, folder = run.learner_after(experience), root / f"experience-{experience}"
            folder.mkdir()
            np.save(folder / "scores.npy", scores_on_test_images(learner, data, experience).numpy())
            if learner.drawing_kind():
                drawn = samples.draw(learner, experience).to(torch.device("cpu"))
                write_class_folders(folder / "samples", drawn.images.numpy(), drawn.labels.numpy(), data.classes)


def import_run(
    source: Path,
    request: Request,
    out: Path | None = None,
    device: str = "auto",
    restart: bool = False,
    show: Show = lambda share, doing: None,
) -> RunFolder:
    """`request.strategy` is the name of its row."""
    task = _task(request)
    folder, benchmark = RunFolder(out or task.default_folder()), Benchmark(task.used, task.experiences)
    _require_same_task(source / "benchmark.json", task)
    outputs = _Outputs(source, benchmark, task.protocol.fid.samples)
    if outputs.has_samples and task.protocol.fid.extractor == "none" and not outputs.has_scores:
        raise UserError(f"{source} has only images, so it needs an extractor, as in --fid resnet18")
    measures_images = outputs.has_samples and task.protocol.fid.extractor != "none"
    fid = ImageMeter(benchmark, task.protocol.fid, choose_device(device)) if measures_images else None
    extras = extra_metrics(task.protocol, draws=True)
    for each in extras:
        if not (outputs.has_samples if each.of_images else outputs.has_scores):
            raise UserError(
                f"the metric {each.name} needs {'samples' if each.of_images else 'scores'}, and {source} has none"
            )
    scorer = Scorer(benchmark, fid, extras, BUILT_IN)
    with folder.locked():
        if stored_record(folder, restart):
            raise UserError(f"{folder.path} holds a run already; {START_OVER.replace('run --', 'import --')}")
        rows, grids = [], {}
        for experience in range(1, len(benchmark.sizes) + 1):
            show((experience - 1) / len(benchmark.sizes), f"experience {experience}")
            rows += list(_accuracy_rows(outputs, benchmark, experience))
            scores, drawn = partial(outputs.scores, experience), cache(partial(outputs.samples, experience))
            rows += [each.at(experience, 0) for each in scorer.measure(experience, request.seed, scores, drawn)]
            if fid:
                grids[folder.grid_file(experience)] = _grid(drawn(), benchmark.seen[experience - 1])
        for file in folder.own_files():
            file.unlink()
        folder.write_record(record := _record(task, scorer))
        folder.write_rows(rows)
        for file, grid in grids.items():
            write(file, grid)
        # With no measurements through training, there is no average over them.
        summary = (
            summarise(rows, record["fid_variant"]) | scorer.summary(rows) | {"ta_acc": None, "train_seconds": None}
        )
        folder.write_record(record | {"status": "finished", "summary": summary})
    return folder


def _task(request: Request) -> Task:
    if not str(request.strategy).strip():
        raise UserError("--name must give the row a name")
    definition, profile = checked_start(request)
    configuration = configure(Settings, {}, profile, request.settings)
    data = definition.load(request.data_dir)
    experiences = definition.experiences(data.classes, request.order, configuration.protocol)
    return Task(request, str(request.strategy), definition, configuration, data, experiences)


def _require_same_task(file: Path, task: Task) -> None:
    """Scores for another order or split have the right shape, and would be measured against the wrong labels."""
    try:
        about = json.loads(file.read_bytes()) if file.exists() else {}
        made_for = [about.get("split", task.protocol.split), about.get("experiences", task.experiences)]
    except (ValueError, AttributeError) as error:
        raise UserError(f"{file} is damaged ({error})") from None
    if made_for != [task.protocol.split, task.experiences]:
        raise UserError(
            f"{file} says that the outputs are for the {made_for[0]} split and the experiences {made_for[1]}; "
            "give import the --order and --set that they were made with"
        )


def _record(task: Task, scorer: Scorer) -> dict[str, Any]:
    return task_record(task, scorer) | {
        "imported": True,
        "strategy": {"installed": False, "draws": "conditional" if scorer.fid else None, "bound": None, "source": None},
        "code": dict.fromkeys(("digest", "file", "listing", "unknown")),
        "code_version": code_version(),
        "versions": library_versions(),
        **dict.fromkeys(("device", "hardware", "threads", "precision", "repeatable")),
    }


def _accuracy_rows(outputs: "_Outputs", benchmark: Benchmark, experience: int) -> Iterator[Row]:
    if outputs.has_scores:
        seen = benchmark.seen[:experience]
        scores, labels = outputs.scores(experience), benchmark.test_images(range(seen[-1])).labels
        for each in (*accuracies(scores, labels, seen), *confusions(scores, labels, benchmark.classes)):
            yield each.at(experience, 0)


def _grid(drawn: ImageSet, classes: int) -> bytes:
    images = drawn.images.new_zeros(classes, COLUMNS, *drawn.images.shape[1:])
    for label, row in enumerate(images):
        first = drawn.of_class(label).images[:COLUMNS]
        row[: len(first)] = first
    return as_png(images.flatten(0, 1))


class _Outputs:
    """A folder with `experience-<n>/scores.npy`, `experience-<n>/samples/<class>/`, or both."""

    def __init__(self, root: Path, benchmark: Benchmark, samples: int) -> None:
        if not root.is_dir():
            raise UserError(f"there is no folder {root}")
        self.root, self.benchmark, self.per_class = root, benchmark, samples
        wanted = [f"experience-{number}" for number in range(1, len(benchmark.sizes) + 1)]
        found = sorted(entry.name for entry in root.iterdir() if re.fullmatch(r"experience[-_ ]?\d+", entry.name))
        if set(found) != set(wanted):
            raise UserError(
                f"{root} must have the folders {wanted[0]} to {wanted[-1]}, "
                f"but has {', '.join(found) or 'none of them'}"
            )
        self.has_scores = self._in_all(wanted, _SCORES)
        self.has_samples = self._in_all(wanted, ("samples",))
        if not (self.has_scores or self.has_samples):
            raise UserError(f"{root / wanted[0]} has no scores.npy, scores.csv or samples folder")
        for experience in range(1, len(wanted) + 1):  # a mistake should not wait for the FID of earlier experiences
            if self.has_scores:
                self.scores(experience)

    def _in_all(self, folders: list[str], names: tuple[str, ...]) -> bool:
        lacking = [folder for folder in folders if not any((self.root / folder / name).exists() for name in names)]
        if 0 < len(lacking) < len(folders):
            raise UserError(f"{self.root / lacking[0]} has no {names[0]}, though other experiences have")
        return not lacking

    def scores(self, experience: int) -> Tensor:
        """For the test images of the classes seen."""
        first, *others = (file for name in _SCORES if (file := self.root / f"experience-{experience}" / name).exists())
        if others:
            raise UserError(f"there are both {first} and {others[0]}; remove one")
        try:
            csv = first.suffix == ".csv"
            values = np.loadtxt(first, delimiter=",", encoding="utf-8-sig", ndmin=2) if csv else np.load(first)
            scores = torch.from_numpy(values.astype(np.float64))
        except (ValueError, OSError, EOFError, AttributeError) as error:
            raise UserError(f"{first} is not a table of numbers alone ({error})") from None
        classes = self.benchmark.seen[experience - 1]
        seen = self.benchmark.test_images(range(len(self.benchmark.classes))).labels < classes
        if scores.dim() != 2 or len(scores) not in (len(seen), seen.sum()) or scores.shape[1] < classes:
            raise UserError(
                f"{first} has shape {tuple(scores.shape)}, but needs a column for each of the {classes} classes seen, "
                f"and a row for each of their {int(seen.sum())} test images or of all {len(seen)}"
            )
        scores = (scores[seen] if len(scores) == len(seen) else scores)[:, :classes]
        if not (scores < torch.inf).all():
            raise UserError(f"{first} has scores that are NaN or infinite")
        return scores

    def samples(self, experience: int) -> ImageSet:
        classes, root = self.benchmark.seen[experience - 1], self.root / f"experience-{experience}" / "samples"
        files = class_files(root, self.benchmark.classes[:classes])
        counts = list(map(len, files))
        if min(counts) >= self.per_class:
            files = [each[: self.per_class] for each in files]
        elif sum(counts) != classes * self.per_class:  # as from an unconditional generator
            raise UserError(
                f"{root} has {min(counts)} images of {self.benchmark.classes[counts.index(min(counts))]!r}, "
                f"and FID needs "
                f"{self.per_class} of each class or {classes * self.per_class} in all; add more, or --set fid.samples"
            )
        images = read_pictures([file for each in files for file in each], self.benchmark.shape)
        labels = torch.arange(classes).repeat_interleave(torch.tensor(list(map(len, files))))
        return ImageSet(torch.from_numpy(images), labels)
