"""When a run saves its checkpoint: about once a minute, at each experience's end, and before it stops."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from clgen_bench.checkpoints.graph import Observer
from clgen_bench.checkpoints.snapshot import Snapshot
from clgen_bench.learners.contract import Learner
from clgen_bench.metrics.evaluation import Evaluation
from clgen_bench.runs.progress import RunProgress, Show
from clgen_bench.runs.signals import Stopper
from clgen_bench.runs.storage import Checkpoint
from clgen_bench.store.folder import RunFolder


class Session(Observer):
    """One process's share of a run. As the last plugin it sees each step complete, the clock included."""

    def __init__(
        self,
        learner: Learner,
        evaluator: Evaluation,
        folder: RunFolder,
        checkpoint: Checkpoint,
        show: Show,
        after_first_step: Callable[[], None],
    ) -> None:
        super().__init__()
        self.learner, self.evaluator, self.folder, self.checkpoint = learner, evaluator, folder, checkpoint
        self.interval = float(os.environ.get("CLGEN_BENCH_CHECKPOINT_SECONDS", 60))
        self.stopper, self.progress, self._has_stepped = Stopper(), RunProgress(evaluator, show), after_first_step
        self.saved_at = 0.0
        evaluator.rows = list(checkpoint.rows)

    def train(self, experience: Any) -> None:
        self._set_clocks()
        self.progress.show(self.checkpoint.experiences_done, 0, "preparing")
        self.learner.train_observed(experience, self)

    def before_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        if midway := self.checkpoint.midway:
            self.learner.import_midway(midway)
            self._set_clocks()  # the replay that was just drawn again has been counted once already
        self.stopper.waiting = not (midway and midway.steps_over)

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        self._has_stepped()
        if self.stopper.received or time.monotonic() - self.saved_at >= self.interval:
            self._save_midway()
            self.stopper.stop_waiting()
            self.stopper.waiting = True
        done, steps = strategy.clock.train_exp_iterations, self.learner.planned_steps()
        self.progress.show_now_and_then(self.checkpoint.experiences_done, done, steps)

    def after_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        self._has_stepped()
        self._save_midway(steps_over=True)  # so that a signal need not wait for the FID
        self.stopper.stop_waiting()
        self.progress.show(self.checkpoint.experiences_done, 1, "measuring")

    @contextmanager
    def closing_experience(self) -> Iterator[Snapshot]:
        """The checkpoint moves on only once the files that are written inside this are whole."""
        self.stopper.waiting = True
        self._read_clocks()
        carried = self.learner.export_state()
        yield carried
        self.checkpoint.carried, self.checkpoint.midway = carried, None
        self.checkpoint.costs.append(self.learner.report_cost())
        self.checkpoint.experiences_done += 1
        self._save()
        self.stopper.stop_waiting()

    def _save_midway(self, steps_over: bool = False) -> None:
        self._read_clocks()
        if midway := self.learner.export_midway(steps_over):
            self.checkpoint.midway = midway
            self._save()
        self._set_clocks()

    def _save(self) -> None:
        self.checkpoint.rows = list(self.evaluator.rows)
        self.checkpoint.save(self.folder.checkpoint_file)
        self.folder.write_rows(self.checkpoint.rows)

    def _set_clocks(self) -> None:
        self.saved_at, self.evaluator.seconds = time.monotonic(), 0.0

    def _read_clocks(self) -> None:
        self.checkpoint.train_seconds += time.monotonic() - self.saved_at - self.evaluator.seconds
        self.checkpoint.eval_seconds += self.evaluator.seconds
