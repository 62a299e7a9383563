"""A strategy's state between experiences and within one, and how a fresh strategy takes it up."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clgen_bench.checkpoints.capture import capture
from clgen_bench.checkpoints.graph import modules_in
from clgen_bench.checkpoints.names import code_of
from clgen_bench.checkpoints.randomness import random_state, set_random_state
from clgen_bench.checkpoints.restore import Unbuildable, restore
from clgen_bench.checkpoints.snapshot import Snapshot, require_same_architecture
from clgen_bench.learners.contract import Midway
from clgen_bench.learners.cost import Cost
from clgen_bench.learners.stand_in import silence, stand_in
from clgen_bench.nets.classifiers import Head

if TYPE_CHECKING:
    from clgen_bench.learners.template import StepTemplate

_IN_PLACE = ("clock", "optimizers", "average", "(logged)")


def carried_state(strategy: StepTemplate, source: Any = None) -> Snapshot:
    spent = {f"optimizer {index}": optimizer for index, optimizer in enumerate(strategy.adams)}
    snapshot = capture(_lasting(strategy) | ({"(source)": source} if source else {}), _given(strategy) | spent)
    snapshot.architecture = strategy.architecture_as_built
    return snapshot


def load_carried(strategy: StepTemplate, snapshot: Snapshot, sizes: Sequence[int]) -> None:
    require_same_architecture(snapshot, strategy.architecture_as_built)
    if snapshot.format > 1:
        with suppress(Unbuildable):
            _assign(strategy, snapshot, _lasting(strategy))
            strategy.arrive_at(sizes)
            return
    # It holds something that only its own hooks can make, so they get one step on a stand-in for each experience.
    with silence():
        stream = stand_in(strategy.shape, sizes, strategy.rehearsal_images).train_stream
        strategy.go_through(stream[len(strategy.experience_sizes) :])
    _assign(strategy, snapshot, _lasting(strategy))


def midway_state(strategy: StepTemplate, steps_over: bool) -> Midway:
    snapshot = capture(_current(strategy), _given(strategy), gradients=True)
    return Midway(snapshot, random_state(strategy.device), strategy.batches_taken, strategy._stop_training, steps_over)


def load_midway(strategy: StepTemplate, midway: Midway) -> None:
    _assign(strategy, midway.snapshot, _current(strategy))
    strategy.skip_to(strategy.iteration, midway.batches_taken)
    strategy._stop_training, strategy.steps_over = midway.stopped, midway.steps_over
    set_random_state(midway.random, strategy.device)


def _given(strategy: StepTemplate) -> dict[str, object]:
    return {"strategy": strategy, "settings": strategy.settings, "shape": strategy.shape}


def _lasting(strategy: StepTemplate) -> dict[str, Any]:
    own = {name: None if name in strategy.temporary else value for name, value in strategy.own_attributes().items()}
    return own | {"plugins": strategy.method_plugins, "clock": strategy.clock}


def _current(strategy: StepTemplate) -> dict[str, Any]:
    engine = {"optimizers": strategy.optimizers, "average": strategy.average.averages}
    records = {"(logged)": strategy.logged_values.sums, "(cost)": vars(strategy.cost_meter.read())}
    return _lasting(strategy) | strategy.own_attributes() | engine | records


def _assign(strategy: StepTemplate, snapshot: Snapshot, live: dict[str, Any]) -> None:
    values = restore(snapshot, live, strategy.device, _given(strategy), code_of(type(strategy)))
    for name, value in values.items():
        if name == "plugins":
            strategy.method_plugins = value
        elif name == "(cost)":
            strategy.cost_meter.restart(Cost(**value))
        elif name not in _IN_PLACE:
            setattr(strategy, name, value)
    for module in modules_in(values):
        module._apply(lambda tensor: tensor.to(strategy.device), recurse=False)
        if snapshot.format == 1 and isinstance(module, Head):
            module.activation = True  # as every head had then
