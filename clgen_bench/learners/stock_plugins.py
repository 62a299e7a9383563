"""Avalanche's plugins that cannot work on a `Strategy`, which would crash or do nothing in silence."""

from collections.abc import Iterable
from typing import Any

from avalanche.training import plugins

from clgen_bench.errors import StrategyError

_NEEDS_LINEAR = "it needs a last layer of fixed size, and ours grows with the classes"
_REPLACES_MODEL = "it replaces or resets self.model behind the strategy's back"
_FLAT_GRADIENTS = "it flattens gradients in a way that fails on channels-last weights"
REFUSED: dict[type, str] = {
    plugins.AGEMPlugin: f"{_FLAT_GRADIENTS}; run avalanche:AGEM",
    plugins.BiCPlugin: "its second stage fails on current versions of torch",
    plugins.CWRStarPlugin: f"{_NEEDS_LINEAR}; run avalanche:CWRStar",
    plugins.CoPEPlugin: "it replaces the loss, which a step computes itself",
    plugins.EarlyStoppingPlugin: "it waits for epochs and a validation stream, and an experience is one pass of steps",
    plugins.FromScratchTrainingPlugin: f"{_REPLACES_MODEL}; use ClassInitialisation('random-all')",
    plugins.GDumbPlugin: f"{_REPLACES_MODEL}; run avalanche:GDumb",
    plugins.GEMPlugin: _FLAT_GRADIENTS,
    plugins.GSS_greedyPlugin: _FLAT_GRADIENTS,
    plugins.GenerativeReplayPlugin: "it needs a second strategy for its generator; use clgen_bench.GenerativeReplay",
    plugins.LFLPlugin: f"{_NEEDS_LINEAR}; run avalanche:LFL",
    plugins.MIRPlugin: "it keeps an iterator that no checkpoint can hold; run avalanche:MIR",
    plugins.RARPlugin: "it keeps an iterator that no checkpoint can hold",
}


def require_compatible(added: Iterable[Any]) -> None:
    for plugin in added:
        if reason := next((why for kind, why in REFUSED.items() if isinstance(plugin, kind)), _idle_schedule(plugin)):
            raise StrategyError(f"{type(plugin).__name__} cannot work on a clgen-bench strategy: {reason}")


def _idle_schedule(plugin: Any) -> str | None:
    if not isinstance(plugin, plugins.LRSchedulerPlugin):
        return None
    if plugin.metric == "val_loss":
        return "it waits for a validation stream, and a run has none"
    if plugin.step_granularity == "epoch" and plugin.reset_lr:
        return "an experience is one epoch, so the rate would never change; give it step_granularity='iteration'"
    return None
