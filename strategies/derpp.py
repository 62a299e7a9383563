"""DER++ (Buzzega et al. 2020): replay of stored images against both their labels and their old scores."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import ExemplarMemory, ExemplarSettings, Reservoir, Strategy, apply


class DERPlusPlus(Strategy):
    class Settings(ExemplarSettings):
        alpha: NonNegativeFloat = 0.1
        """Weight of the squared difference from the stored scores."""
        beta: NonNegativeFloat = 0.5
        """Weight of the stored images' cross-entropy."""

    settings: Settings
    profiles = {"fast": {"noise": 0.3, "lr": 1e-4}}

    def build(self) -> None:
        self.model = self.make_classifier()
        self.memory: Reservoir | ExemplarMemory
        if self.settings.memory:
            self.memory = Reservoir(self.settings.memory)
        else:
            self.memory = ExemplarMemory(self.settings.exemplars, mix="none")
            self.plugins += [self.memory]
        self.old_scores = torch.empty(0, 0, device=self.device)
        """A row for each old exemplar; NaN for the classes that came after it."""

    def step(self, images: Tensor, labels: Tensor) -> None:
        old_scores = self.memory.scores if isinstance(self.memory, Reservoir) else self.old_scores
        if len(old_scores):
            self.replay_step(images, labels, old_scores)
        else:
            super().step(images, labels)
        if isinstance(self.memory, Reservoir):
            self.memory.offer(images, labels, self.mb_output)

    def replay_step(self, images: Tensor, labels: Tensor, old_scores: Tensor) -> None:
        rows = torch.randint(len(old_scores), (2 * len(labels),), device=self.device)
        stored = self.memory.data[rows]
        scores, for_scores, for_labels = self.model(self.augment(torch.cat([images, stored.floats()]))).chunk(3)
        targets = old_scores[rows[: len(labels)]]
        known = ~targets.isnan()
        drift = ((for_scores[:, : targets.shape[1]] - targets.nan_to_num()) * known).square().sum() / known.sum()
        replay = F.cross_entropy(for_labels, stored.labels[len(labels) :])
        self.update(scores, F.cross_entropy(scores, labels) + self.settings.alpha * drift + self.settings.beta * replay)

    def end(self) -> None:
        if isinstance(self.memory, Reservoir):
            return
        with self.inference():
            new = apply(self.model, self.memory.data[len(self.old_scores) :])
        old = F.pad(self.old_scores, (0, self.classes - self.old_classes), value=torch.nan)
        self.old_scores = torch.cat([old, new])
