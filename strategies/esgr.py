"""ESGR (He et al. 2018): a frozen GAN for each class, whose samples and exemplars keep a classifier from forgetting."""

from typing import cast

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from clgen_bench import (
    ClassInitialisation,
    Discriminator,
    ExemplarMemory,
    ExemplarSettings,
    GANSettings,
    GenerativeReplay,
    Generator,
    ImageSet,
    Strategy,
    apply,
    gan_step,
)


class ESGR(Strategy):
    class Settings(GANSettings, ExemplarSettings):
        take_turns: bool = False
        """The new classes' GANs share the experience's steps; otherwise each takes them all."""
        classifier_lr: PositiveFloat | None = None
        """The classifier's rate; null for lr."""

    settings: Settings
    profiles = {
        "fast": {"share_fakes": True, "take_turns": True, "noise": 0.3},
        **{f"fast/{size}": {"noise": 0.1} for size in (32, 64)},
    }
    temporary = ("discriminators", "gan_optimizers", "rows")

    def build(self) -> None:
        self.model = self.make_classifier()
        self.generators = nn.ModuleList()
        self.memory = ExemplarMemory(self.settings.per_class, self.surest, when="end", total=self.settings.memory)
        replay = GenerativeReplay(fewer=self.settings.exemplars)
        self.plugins += [replay, self.memory, ClassInitialisation(self.settings.init)]

    def surest(self, data: ImageSet, count: int) -> Tensor:
        return apply(self.model, data).log_softmax(1)[:, data.labels[0]].topk(count).indices

    def begin(self) -> None:
        self.optimizer = self.adam(self.model, lr=self.settings.classifier_lr)
        self.discriminators, self.gan_optimizers, self.rows = {}, {}, {}
        for label in range(self.old_classes, self.classes):
            self.generators.append(self.make_generator(conditional=False))
            self.discriminators[label] = Discriminator(self.shape, self.settings.width)
            generator_optimizer = self.adam(self.generators[label], lr=self.settings.generator_lr)
            self.gan_optimizers[label] = generator_optimizer, self.adam(self.discriminators[label])
            self.rows[label] = (self.data.labels == label).nonzero()[:, 0]

    def step(self, images: Tensor, labels: Tensor) -> None:
        new = list(self.rows)
        for label in [new[self.iteration % len(new)]] if self.settings.take_turns else new:
            picks = torch.randint(len(self.rows[label]), (len(images),), device=self.device)
            real = self.data[self.rows[label][picks]].floats()
            gan_step(self, self.generator(label), self.discriminators[label], self.gan_optimizers[label], real)
        super().step(images, labels)

    def end(self) -> None:
        self.generators.eval().requires_grad_(False)
        for plugin in self.plugins:
            if self.settings.memory and isinstance(plugin, GenerativeReplay):
                plugin.fewer = self.settings.memory // self.classes

    def generator(self, label: int) -> Generator:
        return cast(Generator, self.generators[label])

    def draw(self, labels: Tensor) -> Tensor:
        noise, images = self.generator(0).noise(len(labels)), torch.empty(len(labels), *self.shape, device=self.device)
        for label in labels.unique().tolist():
            images[labels == label] = self.generator(label)(noise[labels == label])
        return images

    def departure(self) -> str | None:
        return None if self.settings.take_turns else "each new class's GAN takes all the steps"
