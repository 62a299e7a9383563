"""What training really took, and where that leaves the budget."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from clgen_bench.checkpoints.graph import Observer
from clgen_bench.config.networks import PAPER
from clgen_bench.data.images import ImageShape
from clgen_bench.nets.chosen import Backbone, ChosenGenerator
from clgen_bench.nets.classifiers import Trunk
from clgen_bench.nets.generators import Generator

# What a step of the budget covers. The built-in methods within it reach each of these.
_UPDATES = 2
"""Of one weight, each by another optimiser: MeRGAN's trunk is both a discriminator and a classifier."""
_BATCHES = 3
"""DER++ takes one of new images and two of stored ones."""
_EXEMPLARS = 20
"""Of each class, which IntroGAN embeds beside the batch."""
_OWN_LAYERS = 4
"""Other layers, such as heads and a VAE's, in units of the shared trunk and generator."""


@dataclass
class Cost:
    """Of one experience."""

    steps: int = 0
    optimizer_steps: int = 0
    """The most that one optimiser took."""
    updates: int = 0
    """The most updates or gradients that one weight got."""
    images: int = 0
    """Training images taken in the steps."""
    flops_a_step: int = 0
    """In one sampled step."""
    other_flops: int = 0
    """In `begin` and `end`."""
    exemplars: int = 0
    weights: int = 0
    own_weights: int = 0
    """Those outside the shared trunks and generators."""
    widths: list[int] = field(default_factory=list)
    """Of the paper's networks."""
    classifier_trunks: int = 0
    backbones: list[str] = field(default_factory=list)
    """The names of those in the classifier."""
    generators: list[str] = field(default_factory=list)
    unused_settings: list[str] = field(default_factory=list)
    pretrained: bool = False
    backbone_learns: bool = False

    @property
    def flops(self) -> int:
        return self.steps * self.flops_a_step + self.other_flops


class _FlopCounter(TorchDispatchMode):
    """With the formulas of torch's own counter, whose module hooks fail under `autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if formula := flop_registry.get(function._overloadpacket):
            self.total += formula(*args, **kwargs or {}, out_val=result)
        return result


class Meter(Observer):
    """Counts every optimiser's steps, wherever they are taken. Nothing is read from the device."""

    def __init__(self) -> None:
        super().__init__()
        self.restart(Cost())

    def restart(self, so_far: Cost) -> None:
        self.cost, self._gradients = so_far, 0
        self._optimizers: Counter[int] = Counter()
        self._weights: Counter[int] = Counter()

    def read(self) -> Cost:
        return replace(
            self.cost,
            optimizer_steps=self.cost.optimizer_steps + max(self._optimizers.values(), default=0),
            updates=self.cost.updates + max(self._gradients, *self._weights.values(), 0),
        )

    @contextmanager
    def counting_updates(self) -> Iterator[None]:
        with register_optimizer_step_post_hook(self._see_update):
            yield

    @contextmanager
    def counting_gradients(self, model: nn.Module) -> Iterator[None]:
        """This sees updates that are written by hand, and many batches that are added up for one."""
        weight = next((weight for weight in model.parameters() if weight.requires_grad), None)
        with nullcontext() if weight is None else weight.register_hook(self._see_gradient):
            yield

    @contextmanager
    def counting_flops(self, of_a_step: bool) -> Iterator[None]:
        with _FlopCounter() as counter:
            yield
        if of_a_step:
            self.cost.flops_a_step = counter.total
        else:
            self.cost.other_flops += counter.total

    def sampling(self, step: int, steps: int) -> AbstractContextManager[None]:
        """Around each step. The second is counted, since the first may also set things up."""
        return self.counting_flops(of_a_step=True) if step == min(1, steps - 1) else nullcontext()

    def size_up(self, modules: Sequence[nn.Module], classifier: nn.Module, exemplars: int, classes: int) -> None:
        shared, trunks = _shared_among(modules), _shared_among(list(classifier.modules()))
        trunks = [module for module in trunks if isinstance(module, Trunk | Backbone)]
        weights = {weight for module in modules for weight in module.parameters(recurse=False)}
        own = weights - {weight for module in shared for weight in module.parameters()}
        self.cost.weights, self.cost.own_weights = (sum(map(torch.numel, each)) for each in (weights, own))
        self.cost.widths = sorted({module.width for module in shared if isinstance(module, Trunk | Generator)})
        self.cost.classifier_trunks, self.cost.backbones = len(trunks), _names(trunks)
        self.cost.generators = _names([module for module in shared if isinstance(module, Generator | ChosenGenerator)])
        self.cost.pretrained = any(getattr(module, "brings_weights", False) for module in shared)
        self.cost.backbone_learns = any(
            weight.requires_grad for trunk in trunks if isinstance(trunk, Backbone) for weight in trunk.parameters()
        )
        self.cost.exemplars = min(exemplars, _EXEMPLARS * classes)

    def _see_update(self, optimizer: Optimizer, *arguments: Any) -> None:
        self._optimizers[id(optimizer)] += 1
        for group in optimizer.param_groups:
            self._weights.update(map(id, group["params"]))

    def _see_gradient(self, gradient: torch.Tensor) -> None:
        self._gradients += 1


def _shared_among(modules: Sequence[nn.Module]) -> list[nn.Module]:
    """The trunks and generators that the suite provides. A chosen network counts as one, whatever it is made of."""
    chosen = [module for module in modules if isinstance(module, Backbone | ChosenGenerator)]
    parts = {part for module in chosen for part in module.modules()}
    return [*chosen, *(module for module in modules if isinstance(module, Trunk | Generator) and module not in parts)]


def _names(networks: Sequence[nn.Module]) -> list[str]:
    return sorted({each.name if isinstance(each, Backbone | ChosenGenerator) else PAPER for each in networks})


def departures(costs: Sequence[Cost], budget: Mapping[str, Any], shape: ImageShape, draws: bool) -> list[str]:
    """Each way in which the experiences left the budget, as a phrase for a table's notes."""
    found = []
    if (steps := sorted({cost.steps for cost in costs})) != [budget["iterations"]]:
        span = f"{steps[0]} to {steps[-1]}" if len(steps) > 1 else steps[0]
        found.append(f"took {span} step{'s' * (steps != [1])} an experience")
    if many := [cost for cost in costs if cost.optimizer_steps > cost.steps or cost.updates > _UPDATES * cost.steps]:
        found.append(f"made {max(cost.updates / max(1, cost.steps) for cost in many):.3g} updates a step")
    if many := [
        each for each in costs if each.images > each.steps * (_BATCHES * budget["batch_size"] + each.exemplars)
    ]:
        found.append(f"took {max(cost.images / max(1, cost.steps) for cost in many):.0f} training images a step")
    if widths := sorted({width for cost in costs for width in cost.widths} - {budget["width"]}):
        found.append(f"had networks of width {' and '.join(map(str, widths))}")
    allowed = _OWN_LAYERS * _shared_weights(shape, budget["width"])
    if any(cost.own_weights > allowed or cost.classifier_trunks not in (1, 2) for cost in costs):
        weights = max(cost.weights for cost in costs)
        found.append(
            f"had networks of its own, with {weights:,} weights in all" if weights else "had no shared network"
        )
    found += _other_networks("backbone", budget, {name for cost in costs for name in cost.backbones})
    if draws:
        found += _other_networks("generator", budget, {name for cost in costs for name in cost.generators})
    found += sorted({f"did not use {setting}" for cost in costs for setting in cost.unused_settings})
    if any(cost.pretrained for cost in costs):
        found.append("had pretrained weights")
    if budget["freeze"] and any(cost.backbone_learns for cost in costs):
        found.append("did not keep the backbone frozen")
    return found


def _other_networks(kind: str, budget: Mapping[str, Any], had: set[str]) -> list[str]:
    if budget[kind] not in {*had, PAPER}:
        return [f"did not use the {kind} {budget[kind]}"]
    return [f"had the {kind} {name}" for name in sorted(had - {budget[kind]})]


@cache
def _shared_weights(shape: ImageShape, width: int) -> int:
    with torch.device("meta"):
        return sum(map(torch.numel, nn.ModuleList([Trunk(shape, width), Generator(shape, width)]).parameters()))
