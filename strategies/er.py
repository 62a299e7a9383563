"""Experience Replay (Chaudhry et al. 2019): each batch of new images is joined by a batch of stored ones."""

import torch
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import ExemplarMemory, ExemplarSettings, Reservoir, Strategy


class ER(Strategy):
    class Settings(ExemplarSettings):
        pass

    settings: Settings
    profiles = {
        "fast": {"noise": 0.3, "lr": 1e-4},
        **{f"fast/{size}": {"noise": 0.1, "lr": 5e-4} for size in (32, 64)},
    }

    def build(self) -> None:
        self.model = self.make_classifier()
        # Avalanche's buffers are views of the whole old dataset, which could be neither saved nor counted.
        self.memory: Reservoir | ExemplarMemory
        if self.settings.memory:
            self.memory = Reservoir(self.settings.memory)
        else:
            self.memory = ExemplarMemory(self.settings.exemplars, when="end", mix="none")
            self.plugins += [self.memory]

    def step(self, images: Tensor, labels: Tensor) -> None:
        both, targets = images, labels
        if len(self.memory.data):
            old_images, old_labels = self.random_batch(self.memory.data)
            both, targets = torch.cat([images, old_images]), torch.cat([labels, old_labels])
        scores = self.model(self.augment(both))
        self.update(scores[: len(labels)], F.cross_entropy(scores, targets))
        if isinstance(self.memory, Reservoir):
            self.memory.offer(images, labels)
