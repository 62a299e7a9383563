"""Carries out one run in its folder, from the start or from its checkpoint."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from avalanche.core import SupervisedPlugin

from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import RunFailed, UserError
from clgen_bench.files import write
from clgen_bench.learners.inference import drawing_kind
from clgen_bench.learners.persistence import carried_state, load_carried, load_midway, midway_state, weights_are_finite
from clgen_bench.learners.rehearsal import rehearse
from clgen_bench.learners.strategy import Strategy
from clgen_bench.metrics.evaluation import Evaluation
from clgen_bench.metrics.grids import as_png, fixed_noise_images
from clgen_bench.registry import blaming, source_file
from clgen_bench.runs.plan import Plan, choose_device
from clgen_bench.runs.progress import Show
from clgen_bench.runs.record import START_OVER, code_version, earlier_record, environment, new_record
from clgen_bench.runs.signals import Stopper
from clgen_bench.runs.storage import Checkpoint, save_model
from clgen_bench.store.folder import Record, RunFolder

log = logging.getLogger(__name__)
_SHOW_SECONDS = 0.5


def execute(
    plan: Plan,
    folder: RunFolder,
    device: str = "auto",
    restart: bool = False,
    loggers: Sequence[Any] = (),
    show: Show = lambda share, doing: None,
) -> RunFolder:
    where = choose_device(device)
    if _is_finished(earlier_record(plan, folder, restart)):
        return folder
    strategy = prepare(plan, where, loggers)
    with folder.locked():
        earlier = earlier_record(plan, folder, restart)  # again, now that no other process can change it
        if _is_finished(earlier):
            return folder
        session = _Session(plan, strategy, folder, earlier, show)
        with session.stopper.installed(), session.recording_failure():
            if not earlier:
                for file in folder.own_files():
                    file.unlink()
            session.train()
    return folder


def prepare(plan: Plan, device: torch.device, loggers: Sequence[Any] = ()) -> Strategy:
    """The strategy with its evaluator, after every check that can be made before training."""
    benchmark = Benchmark.prepare(plan.definition, plan.data, plan.request.order, plan.protocol)
    cls, protocol = plan.method.cls, plan.protocol
    fid = protocol.fid if drawing_kind(cls) else None
    evaluator = Evaluation(benchmark, fid=fid, evaluations=protocol.evaluations, loggers=loggers, device=device)
    with blaming(source_file(cls)):
        rehearse(cls(shape=benchmark.shape, settings=plan.settings, device=device), benchmark.sizes[:2])
        seed = plan.request.seed
        return cls(shape=benchmark.shape, settings=plan.settings, seed=seed, device=device, evaluator=evaluator)


def _is_finished(record: Record | None) -> bool:
    if record is None or record["status"] != "finished":
        return False
    if record["code_version"] != code_version():
        log.warning(
            "this result is from version %s of the code, not this one; --restart trains again", record["code_version"]
        )
    return True


class _Session(SupervisedPlugin):
    """One process's share of a run. As the last plugin it sees each step complete, the clock included."""

    def __init__(self, plan: Plan, strategy: Strategy, folder: RunFolder, earlier: Record | None, show: Show) -> None:
        super().__init__()
        self.strategy, self.evaluator, self.folder, self.show = strategy, strategy.evaluator, folder, show
        self.interval = float(os.environ.get("CLGEN_BENCH_CHECKPOINT_SECONDS", 60))
        self.stopper = Stopper()
        self.record, self.checkpoint = new_record(plan, strategy), Checkpoint(plan.config)
        self.saved_at = self.shown_at = 0.0
        if earlier:
            self._take_up(earlier)
        self.evaluator.rows = list(self.checkpoint.rows)
        self._set_clocks()

    def _take_up(self, earlier: Record) -> None:
        if earlier["fid_variant"] != self.record["fid_variant"]:
            raise UserError(f"{self.folder.path} was measured with other FID weights; {START_OVER}")
        self.strategy.precision = earlier["precision"]  # "auto" may mean something else on this machine
        here = environment(self.strategy)
        if changes := {key: value for key, value in here.items() if value != earlier[key]}:
            earlier["resumed_with"] = [*earlier.get("resumed_with", []), changes]
        self.record = earlier | {"status": "running"}
        self.record.pop("error", None)
        if self.folder.checkpoint_file.exists():
            self.checkpoint = Checkpoint.load(self.folder.checkpoint_file)
            if self.checkpoint.config != earlier["config"]:
                raise UserError(f"the checkpoint {self.folder.checkpoint_file} belongs to another run; {START_OVER}")
        else:
            self.checkpoint.config = earlier["config"]

    def train(self) -> None:
        benchmark, done = self.evaluator.benchmark, self.checkpoint.experiences_done
        self.folder.write_record(self.record)
        if self.checkpoint.carried:
            load_carried(self.strategy, self.checkpoint.carried, benchmark.sizes[:done])
        self.strategy.plugins.append(self)
        self._set_clocks()
        for index in range(done, len(benchmark.sizes)):
            self._show(0, "preparing")
            self.strategy.train(benchmark.train_stream[index])
            self._close_experience(index + 1)
        self.folder.write_rows(self.evaluator.rows)
        summary = self.evaluator.summary() | {"train_seconds": round(self.checkpoint.train_seconds, 2)}
        timings = {"eval_seconds": round(self.checkpoint.eval_seconds, 2)}
        self.folder.write_record(self.record | {"status": "finished", "summary": summary} | timings)

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = isinstance(error, RunFailed | UserError)
            reason = str(error) if known else f"{type(error).__name__}: {error}"
            with suppress(OSError):  # the disk may be what failed
                self.folder.write_record(self.record | {"status": "failed", "error": reason})
            if known or isinstance(error, OSError):
                kept = ". The last good checkpoint is kept" if self.folder.checkpoint_file.exists() else ""
                raise RunFailed(f"the run in {self.folder.path} failed: {reason}{kept}") from error
            raise

    def before_training_epoch(self, strategy: Strategy, **kwargs: Any) -> None:
        if self.checkpoint.midway:
            load_midway(strategy, self.checkpoint.midway)
            self._set_clocks()  # the replay that was just drawn again has been counted once already
        self.stopper.waiting = not strategy.steps_over

    def after_training_iteration(self, strategy: Strategy, **kwargs: Any) -> None:
        now = time.monotonic()
        if self.stopper.received or now - self.saved_at >= self.interval:
            self._save_midway()
            self.stopper.stop_waiting()
            self.stopper.waiting = True
        if now - self.shown_at >= _SHOW_SECONDS:
            self._show(strategy.iteration / strategy.steps, f"step {strategy.iteration}/{strategy.steps}")

    def after_training_epoch(self, strategy: Strategy, **kwargs: Any) -> None:
        self._save_midway(steps_over=True)  # so that a signal need not wait for the FID
        self.stopper.stop_waiting()
        self._show(1, "measuring")

    def _save_midway(self, steps_over: bool = False) -> None:
        self.strategy.require_finite_losses()
        self._read_clocks()
        if not weights_are_finite(self.strategy):
            where = f"step {self.strategy.iteration} of experience {self.checkpoint.experiences_done + 1}"
            raise RunFailed(f"a weight became NaN or infinite at {where}; a lower lr often helps")
        self.checkpoint.midway = midway_state(self.strategy, steps_over)
        self._save()

    def _close_experience(self, number: int) -> None:
        self.stopper.waiting = True
        self._read_clocks()
        self.checkpoint.carried, self.checkpoint.midway = carried_state(self.strategy), None
        self.checkpoint.experiences_done = number
        save_model(self.folder.model_file(number), self.checkpoint.carried)
        if drawing_kind(self.strategy):
            write(self.folder.grid_file(number), as_png(fixed_noise_images(self.strategy)))
        self._save()
        self.stopper.stop_waiting()

    def _save(self) -> None:
        self.checkpoint.rows = list(self.evaluator.rows)
        self.checkpoint.save(self.folder.checkpoint_file)
        self.folder.write_rows(self.checkpoint.rows)
        self._set_clocks()

    def _set_clocks(self) -> None:
        self.saved_at, self.evaluator.seconds = time.monotonic(), 0.0

    def _read_clocks(self) -> None:
        self.checkpoint.train_seconds += time.monotonic() - self.saved_at - self.evaluator.seconds
        self.checkpoint.eval_seconds += self.evaluator.seconds

    def _show(self, share_of_experience: float, doing: str) -> None:
        self.shown_at, experiences = time.monotonic(), len(self.evaluator.benchmark.sizes)
        parts = [f"experience {self.checkpoint.experiences_done + 1}/{experiences}", doing]
        if accuracy := next((row for row in reversed(self.evaluator.rows) if row.metric == "accuracy"), None):
            parts.append(f"acc {accuracy.value:.1f}")
        for name, value in self.evaluator.last_metric_results.items():
            if name.startswith("summary/final_fid"):
                parts.append(f"FID{name.removeprefix('summary/final_fid')} {value:.1f}")
        self.show((self.checkpoint.experiences_done + share_of_experience) / experiences, ", ".join(parts))
