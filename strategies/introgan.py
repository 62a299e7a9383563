"""IntroGAN (He et al. 2024): one trunk is both a GAN's discriminator and a prototype classifier.

train:  score(c) = -gamma max_m |F(x) - F(e(c, m))|^2       test:  -gamma |F(x) - mean_m F(e(c, m))|^2

the generator minimises         L_G + alpha CE(scores of G(z, y), y)
the trunk and head minimise     L_D + beta  CE(scores of real and replayed x, their labels)
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import (
    ClassInitialisation,
    GANSettings,
    GenerativeReplay,
    Predictor,
    Strategy,
    discriminator_loss,
    generator_loss,
    untracked,
)
from clgen_strategies.intronet import PrototypeClassifier, PrototypeSettings


class IntroGAN(Strategy):
    class Settings(GANSettings, PrototypeSettings):
        alpha: NonNegativeFloat = 0.1
        """Weight of the generator's class loss."""
        beta: PositiveFloat = 1.0
        """Weight of the trunk's class loss."""
        refresh_every: PositiveInt = 1
        """Steps between embeddings of the exemplars. No gradient flows through stale ones."""

    settings: Settings
    profiles = {"fast": {"share_fakes": True, "alpha": 0.2, "exemplars_per_step": 2, "kmeans_every": 800}}
    temporary = ("stale_anchors",)

    def build(self) -> None:
        self.trunk = self.make_trunk()
        self.model = PrototypeClassifier(self.trunk, self.settings, mix="once")
        self.critic = self.make_critic(self.trunk)
        self.generator = self.make_generator()
        self.plugins += [GenerativeReplay(), self.model.memory, ClassInitialisation(self.settings.init)]

    def begin(self) -> None:
        self.generator_optimizer = self.adam(self.generator, lr=self.settings.generator_lr)
        self.optimizer = self.adam(self.trunk, self.critic)

    def step(self, images: Tensor, labels: Tensor) -> None:
        # The generator's update leaves the trunk as it is, so these features serve both updates.
        images = self.noisy(images)
        real, anchors, anchor_labels = self.embed_with_exemplars(images)

        wanted = self.random_labels()
        fake, fake_logits = self.judge(self.draw(wanted))
        class_loss = F.cross_entropy(self.model.scores(fake, anchors.detach(), anchor_labels), wanted)
        loss = generator_loss(fake_logits) + self.settings.alpha * class_loss
        self.minimize(loss, self.generator_optimizer, keep_graph=self.settings.share_fakes)

        if not self.settings.share_fakes:
            with torch.no_grad():
                fresh = self.draw(self.random_labels())
            _, fake_logits = self.judge(fresh)
        scores = self.model.scores(real, anchors, anchor_labels)
        class_loss = F.cross_entropy(scores, labels)
        critic_loss = discriminator_loss(self.critic(real, images), fake_logits)
        self.update(scores, critic_loss + self.settings.beta * class_loss)

    def judge(self, fakes: Tensor) -> tuple[Tensor, Tensor]:
        """Their features and their real/fake logits."""
        fakes = self.noisy(fakes)
        features = untracked(self.trunk, fakes)
        return features, self.critic(features, fakes)

    def embed_with_exemplars(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The images' features, and the exemplars' features and labels."""
        if self.iteration % self.settings.refresh_every:
            return self.trunk(images), *self.stale_anchors
        exemplars = self.model.training_exemplars()
        real, anchors = self.model.embed(images, self.augment(exemplars.floats()), exemplars.labels)
        self.stale_anchors: tuple[Tensor, Tensor] = anchors.detach(), exemplars.labels
        return real, anchors, exemplars.labels

    def predictor(self) -> Predictor:
        return self.model.predictor()

    def draw(self, labels: Tensor) -> Tensor:
        return self.generator.draw(labels)
