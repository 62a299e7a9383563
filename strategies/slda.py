"""Streaming LDA (Hayes and Kanan 2020) on patch features or on a frozen backbone. Nothing is trained.

score(c) = (F(x) - mean(c) / 2) . covariance^-1 mean(c)

F is a pretrained or frozen backbone if the run has one, as in their paper. Otherwise it is `PatchFeatures` from the
first experience. The class means and the one covariance that they share are sums over the images, so they come out as
if all classes had arrived at once. Each class may widen that covariance in a few directions of its own.
"""

import math
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.linalg import solve_triangular
from torch.nn import functional as F

from clgen_bench import Backbone, ImageSet, ImageShape, Settings, Strategy, UserError, apply, cached_features
from clgen_strategies.packed_factor import PackedFactor, flat_triangle, square
from clgen_strategies.patch_features import TINY, PatchFeatures, PatchSettings

_MOST_FEATURES = 25_000
_SPREAD_IMAGES = 6000
"""Of each class, that give its own directions."""
_SHARED = {"patch": 5, "rounds": 10}
_SMALL = {"filters": 192, "cells": 6, "whitening": 0.03, "components": 4000, "shrinkage": 1e-4, "covariance_bits": 8}
_LARGE = {
    "filters": 128,
    "cells": 3,
    "whitening": 0.01,
    "contrast": 0.1,
    "threshold": 0.5,
    "deep_filters": 384,
    "components": 2400,
    "shrinkage": 3e-3,
    "directions": 5,
}
_FEW = {"filters": 4, "rounds": 1, "deep_filters": 4, "components": 64, "directions": 2}
_RECIPES = {28: _SHARED | _SMALL, 32: _SHARED | _LARGE, 64: _SHARED | _LARGE}
PROFILES: dict[str, dict[str, Any]] = {
    **{f"{name}/{size}": recipe for name in ("fast", "paper") for size, recipe in _RECIPES.items()},
    "smoke": _SHARED | _SMALL | _LARGE | _FEW,
    **{f"{name}/mirror": {"flip": True} for name in ("fast", "paper", "smoke")},
}


class SLDASettings(PatchSettings):
    shrinkage: PositiveFloat = 3e-4
    """Added to the features' variances, as a share of their mean; a large value gives the nearest class mean."""
    covariance_bits: Literal[8, 16] = 16
    """Of most stored values of the covariance of principal components. Other features always get 16."""
    directions: Annotated[int, Field(ge=0, le=256)] = 0
    """Each class widens the shared covariance in so many directions, those in which it spreads most."""
    widening: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of a class's variance in those directions that is added."""

    @model_validator(mode="after")
    def _covariance_fits(self) -> Self:
        if sum(cells * channels for cells, channels in self.pooled_shapes) > _MOST_FEATURES:
            raise ValueError(f"filters and cells may give at most {_MOST_FEATURES} features, or they outgrow memory")
        return self


def has_fixed_backbone(settings: Settings) -> bool:
    return settings.pretrained or settings.freeze


class Directions(nn.Module):
    """Makes the covariance of class c the shared one plus U(c) U(c)^T.

    By Woodbury's identity, that adds the squares of a few projections to the class's score.
    """

    projections: Tensor
    """(class, direction, feature)"""
    variances: Tensor
    """Of U along them, where the shared covariance has 1."""

    def __init__(self, features: int, count: int, widening: float) -> None:
        super().__init__()
        self.widening = widening
        self.register_buffer("projections", torch.zeros(0, min(count, features), features, dtype=torch.float16))
        self.register_buffer("variances", torch.zeros(0, min(count, features)))

    def learn(self, classes: list[Tensor], old: Tensor, new: Tensor) -> None:
        """Add classes by their centred points. `old` and `new` are the shared covariance's Cholesky factors."""
        count, size = self.projections.shape[1:]
        earlier = (self.projections.float() * self.variances.sqrt()[..., None]).cpu().flatten(0, 1) @ old @ old.T
        whitened = [solve_triangular(new.T, earlier, upper=True, left=False)]
        for points in classes:
            points = solve_triangular(new.T, points, upper=True, left=False) * (self.widening / len(points)) ** 0.5
            points = F.pad(points, (0, 0, 0, max(0, count - len(points))))
            _, spreads, axes = torch.svd_lowrank(points, min(4 * count, *points.shape), niter=4)
            whitened.append((axes * spreads).T[:count])
        _, spreads, axes = torch.linalg.svd(torch.cat(whitened).view(-1, count, size), full_matrices=False)
        projections = solve_triangular(new, axes.flatten(0, 1), upper=False, left=False).reshape(axes.shape)
        self.variances = spreads.square().to(self.variances)
        self.projections = projections.contiguous().to(self.projections)

    def forward(self, features: Tensor, means: Tensor) -> Tensor:
        projections = self.projections.float()
        along = torch.einsum("cdf,nf->ncd", projections, features) - torch.einsum("cdf,cf->cd", projections, means)
        return (along.square() * self.variances / (1 + self.variances) - self.variances.log1p()).sum(2) / 2


class StreamingLDA(nn.Module):
    """Gaussian classes with one covariance, over `features`."""

    means: Tensor
    weights: Tensor
    triangle: Tensor
    """Of the covariance's Cholesky factor. Rounding a factor keeps the covariance positive definite."""

    def __init__(self, shape: ImageShape, settings: SLDASettings) -> None:
        super().__init__()
        self.shrinkage, self.images_seen = settings.shrinkage, 0
        self.features: Backbone | PatchFeatures
        if has_fixed_backbone(settings):
            self.features = Backbone(shape, settings.model_copy(update={"freeze": True}))
            size = self.features.features
        else:
            self.features, size = PatchFeatures(shape, settings), settings.feature_count
        if size > _MOST_FEATURES:
            raise UserError(f"the backbone gives {size} features, and the covariance has room for {_MOST_FEATURES}")
        self.register_buffer("means", torch.zeros(0, size))
        self.register_buffer("weights", torch.zeros(0, size))
        if settings.covariance_bits == 8 and settings.components and not has_fixed_backbone(settings):
            self.packed = PackedFactor(size)
        else:
            self.register_buffer("triangle", torch.zeros(size * (size + 1) // 2, dtype=torch.float16))
        if settings.directions:
            self.directions = Directions(size, settings.directions, settings.widening)

    def learn(self, data: ImageSet) -> None:
        """Add the classes of `data`, which are all new."""
        if not self.images_seen and isinstance(self.features, PatchFeatures):
            self.features.fit(data)
        size, centred = self.means.shape[1], []
        scatter = self.means.new_zeros(size, size)
        for label in data.labels.unique().tolist():
            points = apply(self.features, data.of_class(label))
            self.means = torch.cat([self.means, points.mean(0, keepdim=True)])
            points -= self.means[-1]
            scatter.addmm_(points.T, points)
            centred.append(points[:: math.ceil(len(points) / _SPREAD_IMAGES)].contiguous().cpu())
        scatter = scatter.cpu()  # not every GPU has float64
        scatter.diagonal().add_(self.shrinkage * scatter.diagonal().mean() + TINY)

        old = self.factor()
        scatter.addmm_(old, old.T, alpha=self.images_seen)
        self.images_seen += len(data)
        factor = torch.linalg.cholesky(scatter.double() / self.images_seen)
        self.keep(factor)
        weights = torch.cholesky_solve((self.means - self.means.mean(0)).T.cpu().double(), factor)
        self.weights = weights.T.float().to(self.means.device)
        if hasattr(self, "directions"):
            self.directions.learn(centred, old, factor.float())

    def keep(self, factor: Tensor) -> None:
        if hasattr(self, "packed"):
            self.packed.keep(factor.float())
        else:
            self.triangle = flat_triangle(factor).half().to(self.triangle.device)

    def factor(self) -> Tensor:
        """On the CPU."""
        return self.packed.unpacked() if hasattr(self, "packed") else square(self.triangle, self.means.shape[1])

    def forward(self, images: Tensor) -> Tensor:
        # A run measures each test image many times. A backbone caches its features by itself.
        fresh = images.requires_grad or not len(images) or isinstance(self.features, Backbone)
        features = self.features(images) if fresh else cached_features(self.features, images)
        # Measured from the centre of the means, the scores are small enough for float32.
        features, means = (points - self.means.mean(0) for points in (features, self.means))
        scores = features @ self.weights.T - (self.weights * means).sum(1) / 2
        return scores + self.directions(features, means) if hasattr(self, "directions") else scores


class SLDA(Strategy):
    class Settings(SLDASettings):
        pass

    settings: Settings
    profiles = PROFILES

    def build(self) -> None:
        self.model = StreamingLDA(self.shape, self.settings)

    def begin(self) -> None:
        self.model.learn(self.data)

    def step(self, images: Tensor, labels: Tensor) -> None:
        """`begin` has done all the learning."""

    def count_steps(self, images: int) -> int:
        return 1

    def departure(self) -> str:
        if has_fixed_backbone(self.settings):
            return "no steps: a closed form on the frozen backbone"
        return "no steps and no shared network: patch features and a closed form"
