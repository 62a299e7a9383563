"""DER++ (Buzzega et al. 2020): replay of stored images against both their labels and their old scores."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import Classifier, ExemplarMemory, Strategy, apply


class DERPlusPlus(Strategy):
    class Settings(Strategy.Settings):
        exemplars: PositiveInt = 20
        """Real images kept of each class."""
        alpha: NonNegativeFloat = 0.1
        """Weight of the squared difference from the stored scores."""
        beta: NonNegativeFloat = 0.5
        """Weight of the stored images' cross-entropy."""

    settings: Settings
    profiles = {"fast": {"noise": 0.3, "lr": 1e-4}}

    def build(self) -> None:
        self.model = Classifier(self.shape, self.settings.width)
        self.memory = ExemplarMemory(self.settings.exemplars, mix="none")
        self.plugins += [self.memory]
        self.old_scores = torch.empty(0, 0, device=self.device)
        """A row for each old exemplar; NaN for the classes that came after it."""

    def step(self, images: Tensor, labels: Tensor) -> None:
        if not self.old_classes:
            return super().step(images, labels)
        rows = torch.randint(len(self.old_scores), (2 * len(labels),), device=self.device)
        stored = self.memory.data[rows]
        scores, for_scores, for_labels = self.model(self.augment(torch.cat([images, stored.floats()]))).chunk(3)
        targets = self.old_scores[rows[: len(labels)]]
        known = ~targets.isnan()
        drift = ((for_scores[:, : self.old_classes] - targets.nan_to_num()) * known).square().sum() / known.sum()
        replay = F.cross_entropy(for_labels, stored.labels[len(labels) :])
        self.update(scores, F.cross_entropy(scores, labels) + self.settings.alpha * drift + self.settings.beta * replay)

    def end(self) -> None:
        with self.inference():
            new = apply(self.model, self.memory.data[len(self.old_scores) :])
        old = F.pad(self.old_scores, (0, self.classes - self.old_classes), value=torch.nan)
        self.old_scores = torch.cat([old, new])
