"""Avalanche's evaluation plugin, without its cost when nobody listens."""

from collections.abc import Sequence
from typing import Any

from avalanche.logging import BaseLogger
from avalanche.training.plugins import EvaluationPlugin

_NOBODY = BaseLogger()
"""Avalanche warns if it is given no logger."""


class Evaluator(EvaluationPlugin):
    def __init__(self, *metrics: Any, loggers: Sequence[BaseLogger] = (), collect_all: bool = True) -> None:
        super().__init__(*metrics, loggers=list(loggers) or [_NOBODY], collect_all=collect_all)

    def _update_metrics_and_loggers(self, strategy: Any, callback: str) -> None:
        # The stock version copies the experience at every hook.
        if self.metrics or self.loggers != [_NOBODY]:
            super()._update_metrics_and_loggers(strategy, callback)
