"""The shared network in the form that Avalanche's own strategies expect."""

import torch
from avalanche.models.base_model import BaseModel
from torch import Tensor, nn

from clgen_bench.nets.chosen import Backbone
from clgen_bench.nets.classifiers import Trunk
from clgen_bench.nets.layers import SLOPE, Linear


class Features(nn.Module):
    """The shared trunk, with an activation after the paper's. It trains in bfloat16 if `low_precision`."""

    low_precision = False

    def __init__(self, trunk: Trunk | Backbone) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, self.low_precision and self.training, False):
            features = self.trunk(images)
        return nn.functional.leaky_relu(features, SLOPE) if isinstance(self.trunk, Trunk) else features


class FixedClassifier(nn.Module, BaseModel):
    """With a row for every class from the start."""

    def __init__(self, features: Features, classes: int) -> None:
        super().__init__()
        self.features, self.classifier = features, Linear(int(features.trunk.features), classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images))

    def get_features(self, images: Tensor) -> Tensor:
        return self.features(images)
