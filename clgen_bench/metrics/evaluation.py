"""The evaluation plugin: accuracy through training, FID and state at each experience's end, and the summary."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from avalanche.evaluation.metric_results import MetricValue
from avalanche.logging import BaseLogger
from torch import Tensor

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.checkpoints.state import capture
from clgen_bench.config.settings import FidSettings
from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import StrategyError
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.learners.inference import class_scores, drawing_kind
from clgen_bench.learners.persistence import carried_state
from clgen_bench.learners.strategy import Strategy
from clgen_bench.metrics.accuracy import confusion, measured_steps, task_accuracy
from clgen_bench.metrics.fid import ClassFid
from clgen_bench.store.rows import Row, Summary, summarise


class Evaluation(Evaluator):
    """Pass it to any strategy as its `evaluator`. `metrics` and `loggers` are Avalanche's own.

    With `fid`, it measures the images of `source`, by default the strategy.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        *metrics: Any,
        fid: FidSettings | None = None,
        source: Any = None,
        evaluations: int = 20,
        loggers: Sequence[BaseLogger] = (),
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__(*metrics, loggers=loggers)
        self.benchmark, self.source, self.evaluations = benchmark, source, evaluations
        self.fid = ClassFid(benchmark, fid, torch.device(device)) if fid and fid.extractor != "none" else None
        self.rows: list[Row] = []
        self.seconds = 0.0
        """Spent on measuring."""

    def summary(self) -> Summary:
        return summarise(self.rows, self.fid.variant if self.fid else None)

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        if self.fid and not drawing_kind(self._source(strategy)):
            raise StrategyError("FID needs a strategy that draws, or Evaluation(source=...)")
        self._experience = strategy.clock.train_exp_counter + 1
        self._test = self.benchmark.test_images(range(self.benchmark.seen[self._experience - 1])).to(strategy.device)
        steps = strategy.steps if isinstance(strategy, Strategy) else len(strategy.dataloader) * strategy.train_epochs
        # The last measurement waits for the experience's end, where a method may still change its classifier.
        self._due = measured_steps(steps, self.evaluations) - {steps}
        self._update_metrics_and_loggers(strategy, "before_training_exp")

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        clock = strategy.clock  # it ticks after all other plugins
        if clock.train_exp_iterations + 1 in self._due:
            with self._measuring(strategy, clock.train_exp_iterations + 1, clock.train_iterations + 1):
                self._accuracy(strategy)
        self._update_metrics_and_loggers(strategy, "after_training_iteration")

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        now = (self._experience, strategy.clock.train_exp_iterations)
        self.rows = [row for row in self.rows if row[:2] != now]  # an early stop can fall on a measurement
        with self._measuring(strategy, now[1], strategy.clock.train_iterations):
            self._confusion(self._accuracy(strategy))
            if self.fid:
                for metric, name, value in self.fid.measure(self._source(strategy), strategy, self._experience):
                    self._record(metric, value, variant=self.fid.variant, class_name=name)
            self._record("state_bytes", self._state_bytes(strategy))
            for name, score in self.summary().items():
                if score is not None:
                    self._publish(f"summary/{name}" + (self._fid_label if name.endswith("fid") else ""), score)
        self._update_metrics_and_loggers(strategy, "after_training_exp")

    @property
    def _fid_label(self) -> str:
        return f"[{self.fid.definition['extractor']}]" if self.fid else ""

    def _source(self, strategy: Any) -> Any:
        return strategy if self.source is None else self.source

    @contextmanager
    def _measuring(self, strategy: Any, iteration: int, overall: int) -> Iterator[None]:
        self._iteration, self._overall = iteration, overall
        float(strategy.loss.detach().sum())  # waits for a GPU, whose queued steps are training time
        start = time.perf_counter()
        try:
            with forked_rng(0, strategy.device):  # or evaluating more often would change the weights
                yield
        finally:
            self.seconds += time.perf_counter() - start

    def _accuracy(self, strategy: Any) -> Tensor:
        seen = self.benchmark.seen[: self._experience]
        scores = class_scores(strategy, self._test, seen[-1])
        for task, classes in enumerate(seen, 1):
            self._record("accuracy", task_accuracy(scores, self._test.labels, classes), task=task)
        return scores

    def _confusion(self, scores: Tensor) -> None:
        names, counts = self.benchmark.classes, confusion(scores, self._test.labels, scores.shape[1])
        for true, predicted in counts.nonzero().tolist():
            self._record("confusion", int(counts[true, predicted]), variant=names[predicted], class_name=names[true])

    def _state_bytes(self, strategy: Any) -> int:
        if isinstance(strategy, Strategy):
            return carried_state(strategy).size
        ours = [plugin for plugin in strategy.plugins if type(plugin).__module__.startswith("clgen_bench.plugins")]
        return capture({"model": strategy.model, "source": self.source, "plugins": ours}, skip=[strategy]).size

    def _record(
        self,
        metric: str,
        value: float,
        variant: str | None = None,
        task: int | None = None,
        class_name: str | None = None,
    ) -> None:
        self.rows.append(Row(self._experience, self._iteration, metric, variant, task, class_name, value))
        if metric == "confusion":
            self._publish(f"confusion/{class_name}/{variant}", value)
        else:
            key = f"/task{task}" if task else f"{self._fid_label}/{class_name}" if class_name else ""
            self._publish(metric + key, value)

    def _publish(self, name: str, value: float) -> None:
        self.publish_metric_value(MetricValue(self, name, value, self._overall))
