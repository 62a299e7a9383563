"""A strategy's state between experiences and within one, and how a fresh strategy takes it up."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from clgen_bench.checkpoints.randomness import random_state, set_random_state
from clgen_bench.checkpoints.state import Snapshot, capture, restore
from clgen_bench.learners.stand_in import go_through_the_motions
from clgen_bench.learners.strategy import Strategy


@dataclass
class Midway:
    """Where an experience stands. Its training set is not in it: that is drawn again."""

    snapshot: Snapshot
    random: dict[str, Any]
    batches_taken: int
    stopped: bool
    steps_over: bool
    """The plugins have already been told that the epoch is over."""


def _lasting(strategy: Strategy) -> dict[str, Any]:
    own = {name: value for name, value in strategy.own_attributes().items() if name not in strategy.temporary}
    return own | {"plugins": strategy.method_plugins, "clock": strategy.clock}


def _current(strategy: Strategy) -> dict[str, Any]:
    engine = {"optimizers": strategy.optimizers, "average": strategy.average.averages}
    return _lasting(strategy) | strategy.own_attributes() | engine


def carried_state(strategy: Strategy) -> Snapshot:
    """All that the strategy takes past an experience's end."""
    return capture(_lasting(strategy), skip=[strategy, *strategy.optimizers])


def midway_state(strategy: Strategy, steps_over: bool = False) -> Midway:
    snapshot = capture(_current(strategy), skip=[strategy])
    return Midway(snapshot, random_state(strategy.device), strategy.batches_taken, strategy._stop_training, steps_over)


def weights_are_finite(strategy: Strategy) -> bool:
    return all(weight.isfinite().all() for module in strategy.modules() for weight in module.parameters(recurse=False))


def load_carried(strategy: Strategy, snapshot: Snapshot, sizes: Sequence[int]) -> None:
    """Bring a fresh strategy to the end of the experiences of `sizes`.

    A saved state holds values and no code. So the strategy first builds whatever it would have built by then
    (grown heads, teachers, a generator for each class), by taking one step on a stand-in for each experience.
    """
    go_through_the_motions(strategy, sizes)
    _assign(strategy, snapshot, _lasting(strategy))


def load_midway(strategy: Strategy, midway: Midway) -> None:
    """Call it once the experience has begun again."""
    _assign(strategy, midway.snapshot, _current(strategy))
    strategy.skip_to(strategy.iteration, midway.batches_taken)
    strategy._stop_training, strategy.steps_over = midway.stopped, midway.steps_over
    set_random_state(midway.random, strategy.device)


def _assign(strategy: Strategy, snapshot: Snapshot, live: dict[str, Any]) -> None:
    # The classes that the strategy's own files define, such as a dataclass for the entries of a buffer.
    files = [
        sys.modules[cls.__module__]
        for cls in takewhile(lambda cls: cls is not Strategy, type(strategy).__mro__)
        if cls.__module__ in sys.modules
    ]
    classes = [
        cls
        for file in files
        for cls in vars(file).values()
        if isinstance(cls, type) and cls.__module__ == file.__name__
    ]
    for name, value in restore(snapshot, live, strategy.device, classes).items():
        if name not in ("plugins", "clock", "optimizers", "average"):  # those were restored in place
            setattr(strategy, name, value)
