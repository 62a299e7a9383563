"""Deep Generative Replay (Shin et al. 2017): an unconditional GAN, and a solver that labels what it replays."""

from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import (
    ClassInitialisation,
    Discriminator,
    GANSettings,
    GenerativeReplay,
    Strategy,
    gan_step,
)


class DGR(Strategy):
    class Settings(GANSettings):
        ratio: Annotated[float, Field(gt=0, lt=1)] = 0.5
        """Weight r of a new image in the solver's loss; a replayed one has 1 - r."""
        classifier_lr: PositiveFloat | None = None
        """The solver's rate; null for lr."""
        replay_per_class: Annotated[int, Field(gt=0, le=10**6)] | None = None
        """Images replayed for each old class; null for as many as a class has on average."""

    settings: Settings
    profiles = {
        "fast": {"share_fakes": True, "noise": 0.3},
        **{f"fast/{size}": {"noise": 0.1} for size in (32, 64)},
        "paper/28": {"replay_per_class": 100},  # as in the code that made the IntroGAN paper's figures
    }

    def build(self) -> None:
        self.model = self.make_classifier()
        self.generator = self.make_generator(conditional=False)
        self.discriminator = Discriminator(self.shape, self.settings.width)
        replay = GenerativeReplay(per_class=self.settings.replay_per_class)
        self.plugins += [replay, ClassInitialisation(self.settings.init)]

    def begin(self) -> None:
        self.generator_optimizer = self.adam(self.generator, lr=self.settings.generator_lr)
        self.discriminator_optimizer = self.adam(self.discriminator)
        self.optimizer = self.adam(self.model, lr=self.settings.classifier_lr)

    def step(self, images: Tensor, labels: Tensor) -> None:
        optimizers = self.generator_optimizer, self.discriminator_optimizer
        gan_step(self, self.generator, self.discriminator, optimizers, images)

        scores, ratio = self.model(self.augment(images)), self.settings.ratio
        weights = torch.where(labels >= self.old_classes, ratio, 1 - ratio) if self.old_classes else 1.0
        self.update(scores, (weights * F.cross_entropy(scores, labels, reduction="none")).mean())

    def draw_any(self, count: int) -> Tensor:
        return self.generator(self.generator.noise(count))
