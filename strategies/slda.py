"""Streaming LDA (Hayes and Kanan 2020) on patch features or on a frozen backbone. Nothing is trained.

score(c) = (F(x) - mean(c) / 2) . covariance^-1 mean(c)

F is a pretrained or frozen backbone if the run has one, as in their paper. Otherwise it is whitened patches (Coates
and Ng 2011) from the first experience. The class means and the one covariance that they share are sums over the
images, so they come out as if all classes had arrived at once.
"""

import math
from functools import cache
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import Backbone, ImageSet, ImageShape, Settings, Strategy, UserError, apply

_SOURCE_IMAGES = 1000
"""That give the patches, at up to 64x64. Of larger ones it takes as many pixels."""
_FLAT = 0.3
"""A patch with less than this share of the mean contrast is background."""
_CACHED_IMAGES = 8
"""The responses to more images fall out of a CPU's cache."""
_MOST_FEATURES = 25_000
_TINY = 1e-8


class SLDASettings(Settings):
    filters: PositiveInt = 96
    """Patches that serve as filters. State grows with the square of filters * cells^2."""
    patch: Annotated[int, Field(gt=0, le=25)] = 7
    """A filter's side in pixels."""
    cells: PositiveInt = 5
    """Responses are pooled in a grid with this many cells a side."""
    whitening: PositiveFloat = 0.1
    """Added to the patches' variances, as a share of their mean; a large value turns whitening off."""
    contrast: NonNegativeFloat | None = 0.01
    """Added to the mean squared response, by whose root a pixel's responses are divided; null for no division."""
    power: PositiveFloat = 0.5
    """Pixels and pooled responses are raised to it."""
    shrinkage: PositiveFloat = 3e-4
    """Added to the features' variances, as a share of their mean; a large value gives the nearest class mean."""

    @model_validator(mode="after")
    def _covariance_fits(self) -> Self:
        if self.filters * self.cells**2 > _MOST_FEATURES:
            raise ValueError(f"filters * cells^2 can be at most {_MOST_FEATURES}, or the covariance outgrows memory")
        return self


class PatchFeatures(nn.Module):
    """Images -> how much each cell of a grid looks like each of some patches."""

    filters: Tensor

    def __init__(self, shape: ImageShape, settings: SLDASettings) -> None:
        super().__init__()
        if settings.patch > min(shape[1:]):
            raise UserError(f"patch can be at most {min(shape[1:])}, the shorter side of the images")
        self.settings, self.stride = settings, max(1, math.isqrt(shape.height * shape.width) // 32)
        self.register_buffer("filters", torch.zeros(settings.filters, shape.channels, settings.patch, settings.patch))

    def choose_filters(self, data: ImageSet) -> None:
        count = min(_SOURCE_IMAGES, _SOURCE_IMAGES * 64**2 // data.images[0, 0].numel())
        images = self.lifted(data[torch.randperm(len(data))[:count]].floats())
        patches = F.unfold(images, self.settings.patch, stride=3).mT.flatten(0, 1).double()
        patches -= patches.mean(1, keepdim=True)
        patches = patches[patches.norm(dim=1) >= _FLAT * patches.norm(dim=1).mean()]
        patches -= patches.mean(0)
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        whiten = axes * (variances + self.settings.whitening * variances.mean() + _TINY).rsqrt() @ axes.T
        chosen = patches[torch.randint(len(patches), (len(self.filters),))]
        self.filters.copy_((F.normalize(chosen @ whiten) @ whiten).view(self.filters.shape))

    def lifted(self, images: Tensor) -> Tensor:
        return 2 * ((images + 1) / 2).clamp(min=0) ** self.settings.power

    def forward(self, images: Tensor) -> Tensor:
        chunks = self.lifted(images).split(_CACHED_IMAGES if images.is_cpu else len(images))
        return torch.cat([self.pooled(chunk) for chunk in chunks]).flatten(1) ** self.settings.power

    def pooled(self, images: Tensor) -> Tensor:
        maps = F.conv2d(images, self.filters, stride=self.stride, padding=self.settings.patch // 2)
        cells = _tents(self.settings.cells, maps.shape[2:], images.device)
        responses = maps.permute(0, 2, 3, 1).flatten(1, 2)
        if self.settings.contrast is not None:
            energy = responses.norm(dim=2).square() / len(self.filters)
            cells = cells * (energy + self.settings.contrast + _TINY).rsqrt()[:, None]
        return cells @ responses.relu_()


@cache
def _tents(cells: int, sides: tuple[int, ...], device: torch.device) -> Tensor:
    """Each cell's weights on the pixels, which fall to zero at its neighbours' centres."""

    def along(pixels: int) -> Tensor:
        places = (torch.arange(pixels, device=device) + 0.5) * cells / pixels - 0.5
        return (1 - (places - torch.arange(cells, device=device)[:, None]).abs()).clamp(min=0) * cells / pixels

    return torch.kron(*map(along, sides))


def has_fixed_backbone(settings: Settings) -> bool:
    return settings.pretrained or settings.freeze


class StreamingLDA(nn.Module):
    """Gaussian classes with one covariance, over `features`."""

    means: Tensor
    weights: Tensor
    triangle: Tensor
    """Of the covariance's Cholesky factor, in 16 bits. Rounding a factor keeps the covariance positive definite."""

    def __init__(self, shape: ImageShape, settings: SLDASettings) -> None:
        super().__init__()
        self.shrinkage, self.images_seen = settings.shrinkage, 0
        self.features: Backbone | PatchFeatures
        if has_fixed_backbone(settings):
            self.features = Backbone(shape, settings.model_copy(update={"freeze": True}))
            size = self.features.features
        else:
            self.features, size = PatchFeatures(shape, settings), settings.filters * settings.cells**2
        if size > _MOST_FEATURES:
            raise UserError(f"the backbone gives {size} features, and the covariance has room for {_MOST_FEATURES}")
        self.register_buffer("means", torch.zeros(0, size))
        self.register_buffer("weights", torch.zeros(0, size))
        self.register_buffer("triangle", torch.zeros(size * (size + 1) // 2, dtype=torch.float16))

    def learn(self, data: ImageSet) -> None:
        """Add the classes of `data`, which are all new."""
        if not self.images_seen and isinstance(self.features, PatchFeatures):
            self.features.choose_filters(data)
        size = self.means.shape[1]
        scatter = self.means.new_zeros(size, size)
        for label in data.labels.unique().tolist():
            points = apply(self.features, data.of_class(label))
            self.means = torch.cat([self.means, points.mean(0, keepdim=True)])
            points -= self.means[-1]
            scatter.addmm_(points.T, points)
        scatter.diagonal().add_(self.shrinkage * scatter.diagonal().mean() + _TINY)

        lower = torch.ones_like(scatter, dtype=torch.bool).tril()
        factor = torch.zeros_like(scatter).masked_scatter(lower, self.triangle.float())
        scatter.addmm_(factor, factor.T, alpha=self.images_seen)
        self.images_seen += len(data)
        factor = torch.linalg.cholesky(scatter.double() / self.images_seen)
        self.triangle = factor[lower].half()
        self.weights = torch.cholesky_solve((self.means - self.means.mean(0)).T.double(), factor).T.float()

    def forward(self, images: Tensor) -> Tensor:
        # Measured from the centre of the means, the scores are small enough for float32.
        centre = self.means.mean(0)
        return (self.features(images) - centre) @ self.weights.T - (self.weights * (self.means - centre)).sum(1) / 2


class SLDA(Strategy):
    class Settings(SLDASettings):
        pass

    settings: Settings
    profiles = {"smoke": {"filters": 4}}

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
