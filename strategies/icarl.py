"""iCaRL (Rebuffi et al. 2017): distillation, herded exemplars, and the nearest exemplar mean."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import (
    ExemplarMemory,
    ExemplarSettings,
    ImageSet,
    Predictor,
    Strategy,
    apply,
    frozen_copy,
    herding,
)

_SGD_DROPS = (2 / 6, 3 / 6, 4 / 6, 5 / 6)
"""The shares of training at which the rate is divided by 5."""


class ICaRL(Strategy):
    class Settings(ExemplarSettings):
        mean_images: PositiveInt | None = None
        """Images that give a new class's mean until it has exemplars; null for all."""
        sgd_epochs: PositiveInt | None = None
        """Train by momentum SGD for this many epochs, in place of Adam for the budget's steps."""

    settings: Settings
    profiles = {"fast": {"mean_images": 500}, "paper/dogs-10cls": {"sgd_epochs": 60, "lr": 2.0}}
    temporary = ("teacher", "optimizer", "schedule")

    def build(self) -> None:
        self.model = self.make_classifier()
        self.memory = ExemplarMemory(self.settings.per_class, self.herd, when="end", total=self.settings.memory)
        self.plugins += [self.memory]

    def herd(self, data: ImageSet, count: int) -> Tensor:
        return herding(apply(self.model.trunk, data), count)

    def begin(self) -> None:
        self.teacher = frozen_copy(self.model)
        if self.settings.sgd_epochs:
            self.optimizer = torch.optim.SGD(self.model.parameters(), self.settings.lr, momentum=0.9)
            drops = [round(share * self.steps) for share in _SGD_DROPS]
            self.schedule = torch.optim.lr_scheduler.MultiStepLR(self.optimizer, drops, gamma=0.2)

    def step(self, images: Tensor, labels: Tensor) -> None:
        images = self.augment(images)
        scores, targets = self.model(images), F.one_hot(labels, self.classes).float()
        if self.old_classes:
            targets[:, : self.old_classes] = self.teacher(images)[:, : self.old_classes].sigmoid()
        self.update(scores, F.binary_cross_entropy_with_logits(scores, targets))
        if self.settings.sgd_epochs:
            self.schedule.step()

    def predictor(self) -> Predictor:
        def mean(label: int) -> Tensor:
            kept = label < len(self.memory.counts)
            data = self.memory.data.of_class(label) if kept else self.data.of_class(label)[: self.settings.mean_images]
            return F.normalize(apply(self.model.trunk, data)).mean(0)

        means = F.normalize(torch.stack([mean(label) for label in range(self.classes)]))
        return lambda images: F.normalize(self.model.trunk(images)) @ means.T  # between unit vectors, the nearest

    def count_steps(self, images: int) -> int:
        epochs = self.settings.sgd_epochs
        return max(1, epochs * images // self.settings.batch_size) if epochs else self.settings.iterations

    def departure(self) -> str | None:
        return f"{self.settings.sgd_epochs} epochs of SGD" if self.settings.sgd_epochs else None
