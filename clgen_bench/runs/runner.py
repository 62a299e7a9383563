"""Carries out one run in its folder, from the start or from its checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch

from clgen_bench.config.code import raised_by_user, showing_errors
from clgen_bench.data.images import ImageShape
from clgen_bench.data.stream import Benchmark
from clgen_bench.devices.arithmetic import Repeatability
from clgen_bench.devices.choice import choose_device
from clgen_bench.devices.hardware import hardware_name
from clgen_bench.errors import RunFailed, UserError
from clgen_bench.files import write
from clgen_bench.learners.contract import Learner
from clgen_bench.metrics.evaluation import Evaluation
from clgen_bench.metrics.grids import as_png, fixed_noise_images
from clgen_bench.metrics.scorer import Scorer
from clgen_bench.runs.earlier import START_OVER, TO_SCORE, as_stored, earlier_record, reused
from clgen_bench.runs.extra_metrics import extra_metrics
from clgen_bench.runs.loggers import logging_to, require_loggers
from clgen_bench.runs.plan import Plan
from clgen_bench.runs.progress import Say, Show, to_stderr
from clgen_bench.runs.record import environment, measured, new_record
from clgen_bench.runs.scoring import add_scores, as_if_unbroken
from clgen_bench.runs.session import Session
from clgen_bench.runs.signals import require_signals
from clgen_bench.runs.storage import Checkpoint, load_model, save_model
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.migration import Record


def execute(
    plan: Plan,
    folder: RunFolder,
    device: str = "auto",
    restart: bool = False,
    loggers: Sequence[Any] = (),
    log: Sequence[str] = (),
    show: Show = lambda share, doing: None,
    say: Say = to_stderr,
) -> RunFolder:
    """`loggers` are Avalanche's, and `log` names those of our own."""
    require_signals()
    where = choose_device(device)
    require_loggers(log)
    if (earlier := earlier_record(plan, folder, restart)) and earlier["status"] == "finished":
        return reused(folder, say)
    plan = as_stored(plan, earlier)
    learner, evaluator = prepare(plan, where, loggers, earlier)
    with folder.locked():
        earlier = earlier_record(plan, folder, restart)  # again, now that no other process can change it
        if earlier and earlier["status"] in ("finished", TO_SCORE):
            _require_same_features(earlier, evaluator.scorer, folder)
            add_scores(reused(folder, say), evaluator.scorer, partial(_saved_learner, plan, folder, learner), show)
        else:
            run = _Run(plan, learner, evaluator, folder, earlier, log)
            say(f"{plan.describe_data()}\n{describe_device(where, learner.precision)}")
            if earlier:
                say(f"resuming the run in {folder.path}")
            run.train(show)
    return folder


def prepare(
    plan: Plan, device: torch.device, loggers: Sequence[Any] = (), earlier: Record | None = None
) -> tuple[Learner, Evaluation]:
    """After every check that can be made without training."""
    benchmark = Benchmark(plan.used, plan.experiences, plan.definition)
    protocol, method = plan.protocol, plan.method
    fid, extras = protocol.fid if method.draws else None, extra_metrics(protocol, bool(method.draws))
    evaluator = Evaluation(
        benchmark, fid=fid, evaluations=protocol.evaluations, loggers=loggers, device=device, extras=extras
    )
    classes, seed = len(plan.classes), plan.request.seed
    learner = method.create(benchmark.shape, classes, plan.settings, seed, device, evaluator=evaluator)
    if earlier:
        learner.precision = earlier["precision"]  # "auto" may mean something else on this machine
    return learner, evaluator


def describe_device(device: torch.device, precision: str) -> str:
    threads = torch.get_num_threads()
    detail = f"{threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else hardware_name(device)
    return f"training on {device} ({detail}) in {precision}"


def _require_same_features(earlier: Record, scorer: Scorer, folder: RunFolder) -> None:
    if earlier["fid_variant"] != scorer.fid_variant:
        raise UserError(f"{folder.path} was measured with other FID weights; {START_OVER}")


def _saved_learner(plan: Plan, folder: RunFolder, like: Learner, experience: int) -> Learner:
    """A new one, since a learner only goes forward."""
    shape = ImageShape(*plan.data.image_shape)
    learner = plan.method.create(shape, len(plan.classes), plan.settings, like.seed, like.device)
    learner.precision = like.precision
    learner.import_state(load_model(folder.model_file(experience)), list(map(len, plan.experiences[:experience])))
    return learner


class _Run:
    """A run's files through its life. A new run writes none until it has taken one good step."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        evaluator: Evaluation,
        folder: RunFolder,
        earlier: Record | None,
        log: Sequence[str],
    ) -> None:
        self.plan, self.learner, self.evaluator, self.folder, self.log = plan, learner, evaluator, folder, log
        self.record, self.checkpoint = new_record(plan, learner, evaluator.scorer), Checkpoint(plan.config)
        self.resumed, self.opened, self.exits = earlier is not None, False, ExitStack()
        self.repeatability = Repeatability(learner.device)
        self.record["repeatable"] = True
        if earlier:
            self._take_up(earlier)

    def _take_up(self, earlier: Record) -> None:
        _require_same_features(earlier, self.evaluator.scorer, self.folder)
        if changes := {key: value for key, value in environment(self.learner).items() if value != earlier[key]}:
            earlier["resumed_with"] = [*earlier.get("resumed_with", []), changes]
        of_today = {key: self.record[key] for key in ("code", "test_set", "metric_definitions")}
        self.record |= earlier | {"status": "running"} | of_today
        self.record["repeatable"] = earlier.get("repeatable", earlier["device"] == "cpu") and not changes
        self.record.pop("error", None)
        if self.folder.checkpoint_file.exists():
            self.checkpoint = Checkpoint.load(self.folder.checkpoint_file)
            if any(earlier["config"].get(key) != value for key, value in self.checkpoint.config.items()):
                raise UserError(f"the checkpoint {self.folder.checkpoint_file} belongs to another run; {START_OVER}")

    def train(self, show: Show) -> None:
        benchmark, checkpoint = self.evaluator.benchmark, self.checkpoint
        session = Session(self.learner, self.evaluator, self.folder, checkpoint, show, self._after_first_step)
        with session.stopper.installed(), self._recording_failure(), self.repeatability.watching(), self.exits:
            if self.resumed:
                self._open()
            if checkpoint.carried:
                self.learner.import_state(checkpoint.carried, benchmark.sizes[: checkpoint.experiences_done])
            for index in range(checkpoint.experiences_done, len(benchmark.sizes)):
                session.train(benchmark.train_stream[index])
                self._require_no_hidden_state()
                with session.closing_experience() as carried:
                    save_model(self.folder.model_file(index + 1), carried)
                    if self.learner.drawing_kind():
                        images = fixed_noise_images(self.learner, benchmark.sizes[: index + 1], benchmark.shape)
                        write(self.folder.grid_file(index + 1), as_png(images))
            if self.resumed:
                saved = partial(_saved_learner, self.plan, self.folder, self.learner)
                self.evaluator.rows = as_if_unbroken(self.evaluator.rows, self.evaluator.scorer, saved)
            self._record_obstacle()
            self.folder.write_rows(self.evaluator.rows)
            summary = self.evaluator.summary() | {"train_seconds": round(checkpoint.train_seconds, 2)}
            if cost := measured(checkpoint.costs, self.record):
                summary["train_flops"] = sum(each.flops for each in checkpoint.costs)
            end = {"status": "finished", "summary": summary, "eval_seconds": round(checkpoint.eval_seconds, 2)}
            self.folder.write_record(self.record | end | {"measured": cost})

    def _after_first_step(self) -> None:
        if not self.opened:
            self._require_no_hidden_state()
            self.learner.export_midway()  # so that a state that cannot be saved shows now
            for file in self.folder.own_files():
                file.unlink()
            self._open()
        self._record_obstacle()

    def _record_obstacle(self) -> None:
        """At once, since the run may be killed and not meet it again."""
        if self.repeatability.obstacle and "not_repeatable_because" not in self.record:
            self.record |= {"repeatable": False, "not_repeatable_because": self.repeatability.obstacle}
            self.folder.write_record(self.record)

    def _open(self) -> None:
        self.opened = True
        self.folder.write_record(self.record)
        ours = self.exits.enter_context(logging_to(self.log, self.folder, self.record))
        self.evaluator.loggers = [*self.evaluator.loggers, *ours]

    def _require_no_hidden_state(self) -> None:
        self.plan.method.code.require_unchanged(self.plan.method.cls)

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.opened:
                with showing_errors():
                    raise
            known = isinstance(error, RunFailed | UserError)
            reason = str(error) if known else f"{type(error).__name__}: {error}"
            with suppress(OSError):  # the disk may be what failed
                self.folder.write_record(self.record | {"status": "failed", "error": reason})
            if known or (isinstance(error, OSError) and not raised_by_user(error)):
                kept = ". The last good checkpoint is kept" if self.folder.checkpoint_file.exists() else ""
                raise RunFailed(f"the run in {self.folder.path} failed: {reason}{kept}") from error
            raise
