"""IntroGAN's two jobs within its memory, by parts that cannot forget. It is this project's method, not the paper's.

classify:  `slda`, which is IntroGAN's prototype rule with the covariance estimated in place of the identity
draw:      a `Painter` for each experience, frozen when that ends, so that all steps go to the new classes
"""

import torch
from torch import Tensor, nn

from clgen_bench import Strategy
from clgen_strategies.painter import Painter, PainterSettings
from clgen_strategies.slda import SLDASettings, StreamingLDA

_MOMENTUM = 0.95
_SCHEDULE = {"lr": 5e-4, "betas": (0, 0.99), "decay": 0.6, "average": 0.0}


def orthogonalised(matrix: Tensor) -> Tensor:
    """With singular values near 1, by three steps of Muon's Newton-Schulz iteration (Jordan et al. 2024)."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class IntroGANPlus(Strategy):
    class Settings(PainterSettings, SLDASettings):
        orthogonal: bool = True
        """Adam gets the orthogonalised momentum of each layer's gradient in place of the gradient."""
        warm_start: bool = True
        """A new painter starts from the one before."""

    settings: Settings
    profiles = {
        "fast": _SCHEDULE,
        "paper": _SCHEDULE,
        "smoke": {"filters": 4, "hidden": 6, "radius": 1},
    }
    temporary = ("momenta",)

    def build(self) -> None:
        self.model = StreamingLDA(self.shape, self.settings)
        self.painters: list[Painter] = []

    def begin(self) -> None:
        self.model.learn(self.data)
        painter = Painter(self.shape, range(self.old_classes, self.classes), self.settings)
        if self.painters and self.settings.warm_start:
            painter.start_from(self.painters[-1])
        self.painters.append(painter)
        self.painter_optimizer = self.adam(painter)
        if self.settings.orthogonal:
            self.momenta = [torch.zeros_like(weight) for weight in self.matrices()]
            self.painter_optimizer.register_step_pre_hook(lambda *_: self.orthogonalise_gradients())

    def matrices(self) -> list[Tensor]:
        return [layer.weight for layer in self.painters[-1].modules() if isinstance(layer, nn.Linear)]

    def orthogonalise_gradients(self) -> None:
        # torch's own Muon always works in bfloat16, which is very slow on a CPU that lacks it.
        for weight, momentum in zip(self.matrices(), self.momenta, strict=True):
            assert weight.grad is not None
            ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            weight.grad.copy_(orthogonalised(ahead.to(getattr(torch, self.precision))))

    def step(self, images: Tensor, labels: Tensor) -> None:
        self.minimize(self.painters[-1].loss(images, labels), self.painter_optimizer)

    def end(self) -> None:
        self.painters[-1].requires_grad_(False)

    def draw(self, labels: Tensor) -> Tensor:
        images = torch.empty(len(labels), *self.shape, device=self.device)
        for painter in self.painters:
            if (own := (labels >= painter.first_class) & (labels <= painter.last_class)).any():
                images[own] = painter(labels[own])
        return images

    def departure(self) -> str:
        return "networks of its own, and a classifier in closed form"
