"""Joint training on as many real images as fit in IntroGAN's memory (He et al. 2024, supplement 6.6)."""

import math

import torch
from pydantic import PositiveInt
from torch import nn

from clgen_bench import (
    ClassHead,
    ClassInitialisation,
    ClassRows,
    ExemplarMemory,
    ImageSet,
    Strategy,
    UserError,
)

_LABEL_BYTES = 8
_INTROGAN_EXEMPLARS = 20


class Subset(Strategy):
    class Settings(Strategy.Settings):
        budget_bytes: PositiveInt | None = None
        """What the network and the images may take together; null for IntroGAN's state_bytes."""
        per_class: PositiveInt | None = None
        """Keep this many images of each class, whatever they take."""

    settings: Settings
    # The supplement's Table 10 over the number of classes. Those counts rest on compressed sizes.
    profiles = {
        "paper/mnist-2cls": {"per_class": 3593},
        "paper/fmnist-2cls": {"per_class": 1347},
        "paper/svhn-2cls": {"per_class": 271},
        "paper/dogs-10cls": {"per_class": 1504},
    }

    def build(self) -> None:
        self.model = self.make_classifier()
        per_class = self.settings.per_class
        self.memory = ExemplarMemory(per_class, mix="none", total=None if per_class else self.images_that_fit)
        self.plugins += [self.memory, ClassInitialisation("random-exclusive")]

    def training_set(self) -> ImageSet:
        return self.memory.data

    def images_that_fit(self, classes: int) -> int:
        image, trunk = math.prod(self.shape) + _LABEL_BYTES, self.model.trunk
        with torch.random.fork_rng(devices=[]):  # these networks are only measured
            gan = _size(classes, trunk, self.make_critic(trunk), self.make_generator())
            own = _size(classes, trunk, ClassHead(trunk.features))
        budget = self.settings.budget_bytes or gan + classes * _INTROGAN_EXEMPLARS * image
        if budget < own + classes * image:
            raise UserError(f"budget_bytes must be at least {own + classes * image}, the network and an image a class")
        return (budget - own) // image


def _size(classes: int, *networks: nn.Module) -> int:
    whole = nn.ModuleList(networks)
    for module in whole.modules():
        if isinstance(module, ClassRows):
            module.grow(classes)
    return sum(tensor.nbytes for tensor in whole.state_dict().values())
