"""A step as a CUDA graph: its kernels are captured once and then replayed, so that the GPU need not wait for Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from avalanche.core import SupervisedPlugin
from avalanche.evaluation import PluginMetric
from avalanche.training.plugins import EvaluationPlugin
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import is_output, modules_in
from clgen_bench.config.networks import NETWORKS
from clgen_bench.config.settings import shared_value
from clgen_bench.devices.switches import is_on
from clgen_bench.learners.loader import Loader
from clgen_bench.learners.optimisation import LoggedValues

if TYPE_CHECKING:
    from clgen_bench.learners.template import StepTemplate

_WARM_UP = 3
"""Plain steps first: they make Adam's state and the libraries' handles, and one has its FLOPs counted."""
_WORTH_IT = 20
"""Fewer steps would not pay for the capture."""
_OLDEST_TORCH = "2.11"
"""On which capturing has been run."""
_INSIDE = ("after_forward", "before_backward", "after_backward", "before_update", "after_update")
_AROUND = ("before_training_iteration", "before_forward", "after_training_iteration")


def has_graphs(device: torch.device) -> bool:
    real = device.type == "cuda" and not torch._C._is_torch_function_mode_enabled()  # as under the simulated GPU
    return real and torch.__version__ >= _OLDEST_TORCH and is_on("CLGEN_BENCH_GRAPHS")


class Stepper:
    """Takes one experience's steps, by a graph where that gives the very same result."""

    def __init__(self, strategy: StepTemplate) -> None:
        self.strategy, self.steps_taken = strategy, 0
        self.graph: _Graph | None = None
        self.more_batches = 0
        """Those that a step takes by itself."""

    def step(self) -> None:
        strategy = self.strategy
        if strategy.device.type == "cuda":
            for group in _groups(strategy.optimizers):
                group["lr"] = float(np.float32(group["lr"]))  # as a graph reads it
        if self.graph:
            self.graph.replay()
        elif self.steps_taken == _WARM_UP and has_graphs(strategy.device) and can_capture(strategy):
            self.graph = _Graph(strategy, self.more_batches)
        else:
            before = strategy.batches_taken
            strategy._plain_step()
            self.more_batches = strategy.batches_taken - before
        self.steps_taken += 1


def can_capture(strategy: StepTemplate) -> bool:
    """A replay runs no Python, so nobody else's code may have a part in the step."""
    settings, modules = strategy.settings, modules_in(strategy.own_attributes())
    # A subclass does not inherit the promise, since it may have changed anything that the step calls.
    promised = "step_is_fixed" in vars(type(strategy)) and strategy.step_is_fixed()
    return (
        promised
        and strategy.steps - strategy.iteration >= _WORTH_IT
        and isinstance(strategy.dataloader, Loader)
        and all(shared_value(settings, kind) in NETWORKS[kind].built_in for kind in NETWORKS)
        and not shared_value(settings, "freeze")
        and not any(callable(value) and hasattr(type(strategy), name) for name, value in vars(strategy).items())
        and not any(each._forward_hooks or each._forward_pre_hooks or each._backward_hooks for each in modules)
        and all(_stays_out(plugin) for plugin in strategy.plugins if plugin is not strategy.clock)
    )


def _stays_out(plugin: Any) -> bool:
    if isinstance(plugin, EvaluationPlugin):
        return not any(_listens(each, _INSIDE) for each in (*plugin.metrics, *plugin.loggers))
    if idle := vars(type(plugin)).get("is_idle_in_steps"):
        return idle(plugin)
    return not _listens(plugin, _INSIDE if is_output(plugin) else _INSIDE + _AROUND)


def _listens(plugin: Any, hooks: tuple[str, ...]) -> bool:
    for hook in hooks:
        own = vars(plugin).get(hook) or getattr(type(plugin), hook, None)
        if own not in (None, getattr(SupervisedPlugin, hook), getattr(PluginMetric, hook)):
            return True
    return False


class _Graph:
    """Making it takes one step. It keeps what the step's Python did, so that a replay can do as much."""

    def __init__(self, strategy: StepTemplate, more_batches: int) -> None:
        self.strategy, self.graph, self.logged = strategy, torch.cuda.CUDAGraph(), LoggedValues()
        self.batches = [[part.clone() for part in batch] for batch in self._take_batches(more_batches)]
        groups = _groups(strategy.optimizers)
        self.rates = [(group, torch.tensor(group["lr"], device=strategy.device)) for group in groups]
        # An earlier step's autograd graph would tie the gradients to a stream that is not being captured.
        strategy.mb_output = None
        with self._capturable(), strategy.cost_meter.recording() as self.counts, torch.cuda.graph(self.graph):
            strategy.loss = strategy._make_empty_loss()
            strategy._plain_step()
        scores = None if strategy.mb_output is None else strategy.mb_output.detach()
        self.outcome = strategy.mbatch, scores, strategy.loss.detach()
        strategy.batches_taken -= more_batches
        self._launch()

    def replay(self) -> None:
        for fixed, batch in zip(self.batches, self._take_batches(len(self.batches) - 1), strict=True):
            for target, part in zip(fixed, batch, strict=True):
                target.copy_(part)
        self.strategy.cost_meter.add(self.counts)
        self._launch()

    def _take_batches(self, more: int) -> list[Any]:
        return [self.strategy.mbatch, *(next(self.strategy._batches) for _ in range(more))]

    def _launch(self) -> None:
        strategy = self.strategy
        for group, rate in self.rates:
            rate.fill_(group["lr"])
        self.graph.replay()
        strategy.logged_values.include(self.logged)
        strategy.batches_taken += len(self.batches) - 1
        strategy.mbatch, strategy.mb_output, strategy.loss = self.outcome

    @contextmanager
    def _capturable(self) -> Iterator[None]:
        """The step reads its batches and rates from tensors that stay where they are."""
        strategy = self.strategy
        usual, groups = (strategy._batches, strategy.logged_values), [dict(group) for group, _ in self.rates]
        strategy.mbatch, strategy._batches = list(self.batches[0]), iter(self.batches[1:])
        strategy.logged_values = self.logged
        for group, rate in self.rates:
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            strategy._batches, strategy.logged_values = usual
            for (group, _), before in zip(self.rates, groups, strict=True):
                group.update(before)


def _groups(optimizers: list[Optimizer]) -> list[dict[str, Any]]:
    return [group for optimizer in optimizers for group in optimizer.param_groups]
