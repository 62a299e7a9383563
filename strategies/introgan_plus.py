"""IntroGAN's two jobs within its memory, by parts that cannot forget. It is this project's method, not the paper's.

classify:  `slda`, which is IntroGAN's prototype rule with the covariance estimated in place of the identity
draw:      a `Painter` or a `Denoiser` for each experience, frozen when that ends, so that all steps go to new classes
"""

from typing import Any, Literal

import torch
from torch import Tensor

from clgen_bench import Strategy
from clgen_strategies.denoiser import Denoiser, DenoiserSettings
from clgen_strategies.drawer import Drawer
from clgen_strategies.painter import Painter, PainterSettings
from clgen_strategies.slda import PROFILES, SLDASettings, StreamingLDA

_MOMENTUM = 0.95
_TRAINING = {"lr": 5e-4, "betas": (0, 0.99), "decay": 0.6, "average": 0.0, "shift": 0}
_DRAWING = _TRAINING | {"bits": 8, "hidden": 160, "places": 44}
_OWN_PROFILES: dict[str, dict[str, Any]] = {
    "fast": _DRAWING,
    "paper": _DRAWING,
    "smoke": {"hidden": 6, "radius": 1, "channels": 2, "sampling_steps": 3, "bits": 8},
    **{f"{name}/{size}": {"drawer": "denoiser"} for name in ("fast", "paper", "smoke") for size in (32, 64)},
}


def orthogonalised(matrix: Tensor) -> Tensor:
    """With singular values near 1, by three steps of Muon's Newton-Schulz iteration (Jordan et al. 2024)."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class IntroGANPlus(Strategy):
    class Settings(PainterSettings, DenoiserSettings, SLDASettings):
        drawer: Literal["painter", "denoiser"] = "painter"
        """The kind of generator: one that draws value by value, or a diffusion model."""
        bits: Literal[8, 16, 32] = 32
        """Of each weight of a frozen generator."""
        orthogonal: bool = True
        """Adam gets the orthogonalised momentum of each layer's gradient in place of the gradient."""
        warm_start: bool = True
        """A new generator starts from the one before."""

    settings: Settings
    profiles = PROFILES | {key: PROFILES.get(key, {}) | own for key, own in _OWN_PROFILES.items()}
    temporary = ("momenta",)

    def build(self) -> None:
        self.model = StreamingLDA(self.shape, self.settings)
        self.painters: list[Drawer] = []

    def begin(self) -> None:
        self.model.learn(self.data)
        kind = Painter if self.settings.drawer == "painter" else Denoiser
        painter = kind(self.shape, range(self.old_classes, self.classes), self.settings)
        if self.painters and self.settings.warm_start:
            painter.start_from(self.painters[-1])
        self.painters.append(painter)
        self.painter_optimizer = self.adam(painter)
        usual = self.painter_optimizer.param_groups[0]
        for group in painter.parameter_groups(self.settings.lr):
            usual["params"] = [weight for weight in usual["params"] if weight not in set(group["params"])]
            self.painter_optimizer.add_param_group(group)
        if self.settings.orthogonal:
            self.momenta = [torch.zeros_like(weight) for weight in painter.matrices()]
            self.painter_optimizer.register_step_pre_hook(lambda *_: self.orthogonalise_gradients())

    def orthogonalise_gradients(self) -> None:
        # torch's own Muon always works in bfloat16, which is very slow on a CPU that lacks it.
        for weight, momentum in zip(self.painters[-1].matrices(), self.momenta, strict=True):
            assert weight.grad is not None
            ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            matrix = ahead.to(getattr(torch, self.precision)).flatten(1)
            weight.grad.copy_(orthogonalised(matrix).view(weight.shape))

    def step(self, images: Tensor, labels: Tensor) -> None:
        self.minimize(self.painters[-1].loss(images, labels), self.painter_optimizer)

    def end(self) -> None:
        self.painters[-1].freeze(self.settings.bits)

    def draw(self, labels: Tensor) -> Tensor:
        images = torch.empty(len(labels), *self.shape, device=self.device)
        for painter in self.painters:
            if (own := (labels >= painter.first_class) & (labels <= painter.last_class)).any():
                images[own] = painter.draw(labels[own])
        return images

    def freezes_old_classes(self) -> bool:
        # A painter is frozen too, but draws quickly, and `score` must find the samples of its released runs.
        return self.settings.drawer == "denoiser"

    def departure(self) -> str:
        return "networks of its own, and a classifier in closed form"
