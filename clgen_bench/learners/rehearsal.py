"""Tries a strategy before a run, so that a fault shows in a second and not after an hour."""

from collections.abc import Sequence
from typing import Any

from avalanche.core import SupervisedPlugin

from clgen_bench.learners.inference import class_scores, draw_classes, drawing_kind
from clgen_bench.learners.persistence import carried_state, midway_state
from clgen_bench.learners.stand_in import go_through_the_motions
from clgen_bench.learners.strategy import Strategy


class _Probe(SupervisedPlugin):
    def after_training_iteration(self, strategy: Strategy, **kwargs: Any) -> None:
        midway_state(strategy)
        class_scores(strategy, strategy.data, strategy.classes)

    def after_training_exp(self, strategy: Strategy, **kwargs: Any) -> None:
        carried_state(strategy)
        class_scores(strategy, strategy.data, strategy.classes)
        if drawing_kind(strategy):
            draw_classes(strategy, strategy, strategy.classes, 2, strategy.shape)


def rehearse(strategy: Strategy, sizes: Sequence[int]) -> None:
    """Raises if the strategy cannot train, be scored, draw or be saved. It is of no use afterwards."""
    strategy.method_plugins.append(_Probe())
    go_through_the_motions(strategy, sizes)
