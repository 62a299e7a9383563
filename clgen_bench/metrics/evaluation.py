"""The evaluation plugin: accuracy through training, FID and state at each experience's end, and the summary."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from avalanche.evaluation.metric_results import MetricValue
from avalanche.logging import BaseLogger
from torch import Tensor

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.config.protocol import FidSettings
from clgen_bench.data.stream import Benchmark
from clgen_bench.errors import StrategyError
from clgen_bench.learners.adapter import learner_of
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.learners.inference import drawing_kind
from clgen_bench.metrics.accuracy import accuracies, confusions, measured_steps
from clgen_bench.metrics.chosen import Chosen
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.scorer import Scorer
from clgen_bench.store.rows import OF_IMAGES, Measurement, Row, Summary, summarise

_OVER_TIME = ("ta_acc", "avg_acc", "forgetting", "backward_transfer", "ta_fid")


class Evaluation(Evaluator):
    """Pass it to one strategy as its `evaluator`. `metrics` and `loggers` are Avalanche's own.

    With `fid`, it measures the images of `source`, by default the strategy. The FID's network runs on `device`,
    by default the strategy's.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        *metrics: Any,
        fid: FidSettings | None = None,
        source: Any = None,
        evaluations: int = 20,
        loggers: Sequence[BaseLogger] = (),
        device: str | torch.device | None = None,
        extras: Sequence[Chosen] = (),
    ) -> None:
        super().__init__(*metrics, loggers=loggers)
        self.benchmark, self.source, self.evaluations = benchmark, source, evaluations
        self._follows_strategy, where = device is None, torch.device("cpu" if device is None else device)
        self.fid = ImageMeter(benchmark, fid, where) if fid and fid.extractor != "none" else None
        self.scorer = Scorer(benchmark, self.fid, extras)
        self.rows: list[Row] = []
        self.seconds = 0.0
        """Spent on measuring."""
        self._strategy: Any = None
        self._learner: Learner

    def summary(self) -> Summary:
        scores = summarise(self.rows, self.scorer.fid_variant) | self.scorer.summary(self.rows)
        measured = {row.experience for row in self.rows}
        # A strategy that takes several experiences at once has no course through them.
        return scores | dict.fromkeys(_OVER_TIME) if len(measured) < max(measured, default=0) else scores

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        if self._strategy not in (None, strategy):
            raise StrategyError("this Evaluation already measures another strategy; give each strategy its own")
        self._strategy, self._learner = strategy, learner_of(strategy)
        if self.fid and not (self._learner.drawing_kind() if self.source is None else drawing_kind(self.source)):
            raise StrategyError("FID needs a strategy that draws, or Evaluation(source=...)")
        if self.fid and self._follows_strategy:
            self.fid.extractor.move_to(torch.device(strategy.device))
        done = max((row.experience for row in self.rows if row.metric == "confusion"), default=0)
        self._experience = self.benchmark.experience_after(done, self._learner.arriving_labels(), strategy.experience)
        self._first_task = 1 if self._experience == done + 1 else self._experience
        self._test = self.benchmark.test_images(range(self.benchmark.seen[self._experience - 1])).to(strategy.device)
        self._update_metrics_and_loggers(strategy, "before_training_exp")

    def before_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        steps = self._learner.planned_steps()
        # The last measurement waits for the experience's end, where a method may still change its classifier.
        self._due = measured_steps(steps, self.evaluations) - {steps}
        self._update_metrics_and_loggers(strategy, "before_training_epoch")

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        clock = strategy.clock  # it ticks after all other plugins
        if clock.train_exp_iterations + 1 in self._due:
            with self._measuring(strategy, clock.train_exp_iterations + 1, clock.train_iterations + 1):
                self._accuracy()
        self._update_metrics_and_loggers(strategy, "after_training_iteration")

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        self._learner.when_settled(partial(self._measure_end, strategy))

    def _measure_end(self, strategy: Any) -> None:
        now, learner = (self._experience, strategy.clock.train_exp_iterations), self._learner
        # An early stop can fall on a measurement.
        self.rows = [row for row in self.rows if row[:2] != now or row.metric != "accuracy"]
        with self._measuring(strategy, now[1], strategy.clock.train_iterations):
            self._record(confusions(self._accuracy(), self._test.labels, self.benchmark.classes))
            self._record(self.scorer.measure_learner(learner, self._experience, self.source))
            self._record([Measurement("state_bytes", learner.count_state(self.source))])
            for name, score in self.summary().items():
                if score is not None:
                    self._publish(f"summary/{name}" + (self._fid_label if name in OF_IMAGES else ""), score)
        self._update_metrics_and_loggers(strategy, "after_training_exp")

    @property
    def _fid_label(self) -> str:
        return f"[{self.fid.definition['extractor']}]" if self.fid else ""

    @contextmanager
    def _measuring(self, strategy: Any, iteration: int, overall: int) -> Iterator[None]:
        self._iteration, self._overall = iteration, overall
        float(strategy.loss.detach().sum())  # waits for a GPU, whose queued steps are training time
        start = time.perf_counter()
        logged = self._learner.report_logged().items()
        self._record(Measurement("logged", value, name) for name, value in logged if math.isfinite(value))
        try:
            with forked_rng(0, strategy.device):  # or evaluating more often would change the weights
                yield
        finally:
            self.seconds += time.perf_counter() - start

    def _accuracy(self) -> Tensor:
        seen = self.benchmark.seen[: self._experience]
        scores = self._learner.score_classes(self._test, seen[-1])
        self._record(accuracies(scores, self._test.labels, seen)[self._first_task - 1 :])
        return scores

    def _record(self, measurements: Iterable[Measurement]) -> None:
        for each in measurements:
            self.rows.append(each.at(self._experience, self._iteration))
            if each.metric == "confusion":
                key = f"/{each.class_name}/{each.variant}"
            elif self.fid and (each.variant or "").startswith(self.fid.variant):
                key = self._fid_label + (f"/{each.class_name}" if each.class_name else "")
            else:
                key = f"/task{each.task}" if each.task else f"/{each.variant}" if each.variant else ""
            self._publish(each.metric + key, each.value)

    def _publish(self, name: str, value: float) -> None:
        self.publish_metric_value(MetricValue(self, name, value, self._overall))
