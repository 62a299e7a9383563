"""One experience's optimisers: their schedule, the weight average, and the watch and the log of the losses."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.optim import Optimizer

from clgen_bench.config.settings import Settings
from clgen_bench.devices.hardware import has_bfloat16


def training_precision(settings: Settings, device: torch.device) -> str:
    automatic = "bfloat16" if has_bfloat16(device) else "float32"
    return automatic if settings.precision == "auto" else settings.precision


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def trainable(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for parameter in parameters_of(optimizer) if parameter.requires_grad]


def replace_parameter(optimizers: list[Optimizer], old: Tensor, new: Tensor) -> None:
    for optimizer in optimizers:
        optimizer.state.pop(old, None)
        for group in optimizer.param_groups:
            group["params"] = [new if parameter is old else parameter for parameter in group["params"]]


def decay_rates(optimizers: list[Optimizer], step: int, steps: int, decay: float) -> None:
    """Set the rates for `step`, counted from 0. It scales them, so that a scheduler can act too."""

    def level(at: int) -> float:
        return min(1, (steps - at) / (decay * steps))

    if decay and step:
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] *= level(step) / level(step - 1)


class WeightAverage:
    """A moving average of the trained weights that can stand in for them."""

    def __init__(self, optimizers: list[Optimizer], settings: Settings, modules: Iterable[nn.Module] = ()) -> None:
        self.momentum = settings.average
        trained = dict.fromkeys(parameter for optimizer in optimizers for parameter in trainable(optimizer))
        # Batch norm's statistics describe the weights that they were gathered under, so they are averaged alike.
        norms = [module for module in modules if isinstance(module, _NormBase) and module.track_running_stats]
        statistics = [
            tensor for norm in norms for tensor in (norm.running_mean, norm.running_var) if tensor is not None
        ]
        self.weights = [*trained, *(statistics if settings.average_statistics else [])] if self.momentum else []
        self.averages = [weight.detach().clone() for weight in self.weights]

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self.weights:
            # A short memory at first, or new classes would stay unlearnt in the average.
            torch._foreach_lerp_(self.averages, self.weights, 1 - min(self.momentum, (step + 1) / (step + 10)))

    def swap(self) -> None:
        for index, weight in enumerate(self.weights):
            weight.data, self.averages[index] = self.averages[index], weight.data

    @contextmanager
    def in_place(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()


class LossWatch:
    """Counts the steps before the first loss that is not finite, without making a GPU wait for the host."""

    def __init__(self, device: torch.device, steps_done: int = 0) -> None:
        self.finite = torch.tensor(True, device=device)
        self.good_steps = torch.tensor(steps_done, device=device)

    def see(self, loss: Tensor) -> None:
        self.finite &= loss.detach().isfinite().all()

    def end_step(self) -> None:
        self.good_steps += self.finite

    def first_bad_step(self) -> int | None:
        return None if self.finite else int(self.good_steps) + 1


class LoggedValues:
    """Running sums that stay on the device until a measurement reads them."""

    def __init__(self) -> None:
        self.sums: dict[str, tuple[Tensor | float, int]] = {}

    def add(self, name: str, value: Tensor | float) -> None:
        if isinstance(value, Tensor):
            value = value.detach().float().mean() if value.dim() else value.detach().float()
        total, count = self.sums.get(name, (0.0, 0))
        self.sums[name] = total + (value if isinstance(value, Tensor) else float(value)), count + 1

    def means(self) -> dict[str, float]:
        means = {name: float(total) / count for name, (total, count) in self.sums.items()}
        self.sums.clear()
        return means
