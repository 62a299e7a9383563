"""MeRGAN-JTR (Wu et al. 2018): a conditional GAN with a class head, trained jointly on new and replayed images."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import (
    ClassInitialisation,
    GANSettings,
    GenerativeReplay,
    Strategy,
    discriminator_loss,
    generator_loss,
    untracked,
)


class MeRGANJTR(Strategy):
    class Settings(GANSettings):
        alpha: NonNegativeFloat = 0.1
        """Weight of the generator's class loss."""
        classifier_lr: PositiveFloat | None = None
        """The rate of the classifier's update; null for lr."""
        replay_per_class: Annotated[int, Field(gt=0, le=10**6)] | None = None
        """Images replayed for each old class; null for as many as a class has on average."""

    settings: Settings
    profiles = {
        "fast": {"share_fakes": True, "alpha": 1.0, "noise": 0.3, "classifier_lr": 5e-4},
        **{f"fast/{size}": {"noise": 0.1} for size in (32, 64)},
    }

    def build(self) -> None:
        self.model = self.make_classifier()
        self.critic = self.make_critic(self.model.trunk)
        self.generator = self.make_generator()
        replay = GenerativeReplay(per_class=self.settings.replay_per_class)
        self.plugins += [replay, ClassInitialisation(self.settings.init)]

    def begin(self) -> None:
        self.generator_optimizer = self.adam(self.generator, lr=self.settings.generator_lr)
        self.critic_optimizer = self.adam(self.model.trunk, self.critic)
        self.optimizer = self.adam(self.model, lr=self.settings.classifier_lr)

    def step(self, images: Tensor, labels: Tensor) -> None:
        self.gan_step(images)
        super().step(*self.next_batch())

    def gan_step(self, images: Tensor) -> None:
        fakes, wanted, penalty = self.fakes()
        features, fake_logits = self.judge(fakes)
        loss = generator_loss(fake_logits) + self.settings.alpha * F.cross_entropy(self.model.head(features), wanted)
        self.minimize(loss + penalty, self.generator_optimizer, keep_graph=self.settings.share_fakes)

        if not self.settings.share_fakes:
            with torch.no_grad():
                fakes, _, _ = self.fakes()
            _, fake_logits = self.judge(fakes)
        _, real_logits = self.judge(images)
        self.minimize(discriminator_loss(real_logits, fake_logits), self.critic_optimizer)

    def judge(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Their features and their real/fake logits."""
        images = self.noisy(images)
        features = untracked(self.model.trunk, images)
        return features, self.critic(features, images)

    def fakes(self) -> tuple[Tensor, Tensor, Tensor | float]:
        """A batch of fakes, their labels, and any further loss of the generator's."""
        wanted = self.random_labels()
        return self.draw(wanted), wanted, 0.0

    def draw(self, labels: Tensor) -> Tensor:
        return self.generator.draw(labels)
