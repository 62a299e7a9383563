"""IntroNet (He et al. 2024): IntroGAN's prototype classifier and exemplars, without the GAN."""

from functools import partial
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import (
    Backbone,
    ExemplarMemory,
    ExemplarSettings,
    ImageSet,
    Predictor,
    Strategy,
    Trunk,
    apply,
    at_random,
    nearest_to_centres,
)

_MANY_EXEMPLARS = 10
"""From so many of a class in a step, few enough are selected that it pays to find out which."""
_LENGTH = 25
"""Of the features of any backbone but the paper's. The usual gamma then makes a score 12.5 times a cosine."""


class PrototypeSettings(ExemplarSettings):
    gamma: PositiveFloat = 0.01
    """The factor from squared distances to scores."""
    selection: Literal["max", "min", "mean", "random", "none"] = "max"
    """Which distance to a class's exemplars counts in training; none is the distance to their mean."""
    prototype: Literal["relative", "fixed", "multi"] = "relative"
    """At test: the exemplars' mean, one of them, or the nearest of them."""
    exemplar_choice: Literal["random", "image-kmeans", "feature-kmeans"] = "random"
    """How the exemplars are picked."""
    kmeans_every: PositiveInt = 2000
    """Steps after which feature-kmeans picks again."""
    exemplars_per_step: PositiveInt | None = None
    """Use a random few of each class's exemplars in a step; null for all."""


def class_distances(features: Tensor, anchors: Tensor, labels: Tensor, classes: int, rule: str) -> Tensor:
    """Squared distance from each image to each class: `rule` over its anchors, or to their mean if it is "none"."""
    if rule == "none":
        counts = anchors.new_zeros(classes).index_add(0, labels, anchors.new_ones(len(labels)))
        anchors = anchors.new_zeros(classes, anchors.shape[1]).index_add(0, labels, anchors) / counts[:, None]
    with torch.autocast(features.device.type, enabled=False):  # a difference of large numbers needs float32
        distances = features.square().sum(1, keepdim=True) - 2 * features @ anchors.T + anchors.square().sum(1)
    if rule == "none":
        return distances
    reduce = {"max": "amax", "min": "amin"}.get(rule, "mean")
    by_class = distances.new_full((len(features), classes), torch.nan)
    return by_class.scatter_reduce(1, labels.expand_as(distances), distances, reduce, include_self=False)


class PrototypeClassifier(nn.Module):
    """Scores by distance, in the trunk's features, to the exemplars. It has no weights but the trunk's."""

    def __init__(self, trunk: Trunk | Backbone, settings: PrototypeSettings, mix: Literal["once", "balanced"]) -> None:
        super().__init__()
        self.trunk, self.settings = trunk, settings
        again = settings.kmeans_every if settings.exemplar_choice == "feature-kmeans" else None
        self.memory = ExemplarMemory(settings.per_class, self.choose, mix=mix, again_every=again, total=settings.memory)

    def choose(self, data: ImageSet, count: int) -> Tensor:
        if self.settings.exemplar_choice == "random":
            return at_random(data, count)
        points = data.floats() if self.settings.exemplar_choice == "image-kmeans" else apply(self.trunk, data)
        return nearest_to_centres(points, count)

    def training_exemplars(self) -> ImageSet:
        return self.memory.sample(1 if self.settings.selection == "random" else self.settings.exemplars_per_step)

    def embed(self, images: Tensor, exemplars: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The features of a batch and of the exemplars, which have `labels`."""
        # With batch norm or dropout, a second pass over some of the exemplars would give other features.
        many = len(exemplars) >= _MANY_EXEMPLARS * len(self.memory.counts) and isinstance(self.trunk, Trunk)
        # A GPU would have to wait for the host to learn how many were selected.
        if not (many and self.settings.selection in ("max", "min") and images.is_cpu):
            features = self.trunk(torch.cat([images, exemplars]))
            return features[: len(images)], features[len(images) :]
        # Only the exemplars that some image selects get a gradient, so the others need no backward pass.
        features = self.trunk(images)
        with torch.no_grad():
            anchors = self.trunk(exemplars)
        (gradient,) = torch.autograd.grad(
            self.scores(features.detach(), anchors.requires_grad_(), labels).sum(), anchors
        )
        selected = gradient.any(1)
        return features, anchors.detach().index_put((selected,), self.trunk(exemplars[selected]))

    def scores(self, features: Tensor, anchors: Tensor, labels: Tensor, rule: str | None = None) -> Tensor:
        """By the training rule, unless another is given."""
        classes, rule = len(self.memory.counts), rule or self.settings.selection
        if not isinstance(self.trunk, Trunk):  # gamma suits the scale of the paper's features, and backbones differ
            features, anchors = (_LENGTH * F.normalize(each) for each in (features, anchors))
        return -self.settings.gamma * class_distances(features, anchors, labels, classes, rule)

    def predictor(self) -> Predictor:
        exemplars = self.memory.data
        if self.settings.prototype == "fixed":
            exemplars = ImageSet.join(exemplars.of_class(label)[:1] for label in range(len(self.memory.counts)))
        rule = "min" if self.settings.prototype == "multi" else "none"
        scores = partial(self.scores, anchors=self.trunk(exemplars.floats()), labels=exemplars.labels, rule=rule)
        return lambda images: scores(self.trunk(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.predictor()(images)


class IntroNet(Strategy):
    class Settings(PrototypeSettings):
        pass

    settings: Settings
    profiles = {"fast": {"exemplars_per_step": 2, "kmeans_every": 800}}

    def build(self) -> None:
        self.model = PrototypeClassifier(self.make_trunk(), self.settings, mix="balanced")
        self.plugins += [self.model.memory]

    def step(self, images: Tensor, labels: Tensor) -> None:
        if self.settings.freeze:  # the trunk has all the weights, so there is nothing to learn
            return
        exemplars = self.model.training_exemplars()
        features, anchors = self.model.embed(self.augment(images), self.augment(exemplars.floats()), exemplars.labels)
        scores = self.model.scores(features, anchors, exemplars.labels)
        self.update(scores, F.cross_entropy(scores, labels))

    def predictor(self) -> Predictor:
        return self.model.predictor()
