"""Experience Replay (Chaudhry et al. 2019): each batch of new images is joined by a batch of stored ones."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import Classifier, ExemplarMemory, Strategy


class ER(Strategy):
    class Settings(Strategy.Settings):
        exemplars: PositiveInt = 20
        """Real images kept of each class."""

    settings: Settings
    profiles = {"fast": {"noise": 0.3, "lr": 1e-4}}

    def build(self) -> None:
        self.model = Classifier(self.shape, self.settings.width)
        # Avalanche's buffers are views of the whole old dataset, which could be neither saved nor counted.
        self.memory = ExemplarMemory(self.settings.exemplars, when="end", mix="none")
        self.plugins += [self.memory]

    def step(self, images: Tensor, labels: Tensor) -> None:
        new = len(labels)
        if self.old_classes:
            old_images, old_labels = self.random_batch(self.memory.data)
            images, labels = torch.cat([images, old_images]), torch.cat([labels, old_labels])
        scores = self.model(self.augment(images))
        self.update(scores[:new], F.cross_entropy(scores, labels))
