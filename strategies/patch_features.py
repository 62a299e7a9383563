"""Features of images from patches of the first experience (Coates and Ng 2011, 2012). No gradient is taken."""

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, cast

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import ImageSet, ImageShape, Settings, UserError, apply

_SOURCE_IMAGES = 1000
"""That give the patches, at up to 64x64. Of larger ones it takes as many pixels."""
_AXES_IMAGES = 3000
_FLAT = 0.3
"""A patch with less than this share of the mean contrast is background."""
_CACHED_IMAGES = 16
"""The responses to more images fall out of a CPU's cache."""
_DEEP_CHANNELS, _DEEP_PATCH, _DEEP_CELLS = 32, 3, 2
TINY = 1e-8


class PatchSettings(Settings):
    filters: Annotated[int, Field(gt=0, le=4096)] = 96
    """Patches that serve as filters."""
    patch: Annotated[int, Field(gt=0, le=25)] = 7
    """A filter's side in pixels."""
    rounds: Annotated[int, Field(ge=0, le=1000)] = 0
    """Rounds of spherical k-means that improve the filters."""
    cells: PositiveInt = 5
    """Responses are pooled in a grid with this many cells a side."""
    whitening: PositiveFloat = 0.1
    """Added to the patches' variances, as a share of their mean; a large value turns whitening off."""
    contrast: NonNegativeFloat | None = 0.01
    """Added to the mean squared response, by whose root a pixel's responses are divided; null for no division."""
    threshold: NonNegativeFloat | None = None
    """Responses of both signs count as far as they pass it, at their peak in 2x2 pixels; null counts the positive."""
    power: PositiveFloat = 0.5
    """Pixels and pooled responses are raised to it."""
    deep_filters: Annotated[NonNegativeInt, Field(le=4096)] = 0
    """Filters of a second layer, which looks at the responses of the first."""
    components: PositiveInt | None = None
    """The principal components of the pooled responses that are kept; null keeps the responses themselves."""

    @property
    def pooled_shapes(self) -> list[tuple[int, int]]:
        """The cells and the channels of each layer."""
        signs = 1 if self.threshold is None else 2
        layers = (self.cells, self.filters), (_DEEP_CELLS, self.deep_filters)
        return [(cells**2, signs * filters) for cells, filters in layers if filters]

    @property
    def feature_count(self) -> int:
        pooled = sum(map(math.prod, self.pooled_shapes))
        return min(pooled, self.components or pooled)


class FilterBank(nn.Module):
    """Maps -> how much each place looks like each of some whitened patches."""

    filters: Tensor

    def __init__(self, channels: int, filters: int, patch: int, stride: int, settings: PatchSettings) -> None:
        super().__init__()
        self.settings, self.stride = settings, stride
        self.register_buffer("filters", torch.zeros(filters, channels, patch, patch))

    def choose_filters(self, patches: Tensor) -> None:
        patches = patches.cpu().double()
        patches -= patches.mean(1, keepdim=True)
        patches = patches[patches.norm(dim=1) >= _FLAT * patches.norm(dim=1).mean()]
        patches -= patches.mean(0)
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        whiten = axes * (variances + self.settings.whitening * variances.mean() + TINY).rsqrt() @ axes.T
        centres = F.normalize(patches[torch.randint(len(patches), (len(self.filters),))] @ whiten)
        if self.settings.rounds:
            points = F.normalize(patches.float() @ whiten.float())
            centres = _k_means(points, centres.float(), self.settings.rounds).double()
        self.filters.copy_((centres @ whiten).float().view(self.filters.shape))

    def respond(self, maps: Tensor, peaks: bool) -> Tensor:
        """As (image, row, column, channel)."""
        maps = maps.contiguous(memory_format=torch.channels_last)
        responses = F.conv2d(maps, self.filters, stride=self.stride, padding=self.filters.shape[2] // 2)
        responses = responses.permute(0, 2, 3, 1)
        if self.settings.contrast is not None:
            energy = responses.norm(dim=3, keepdim=True).square() / len(self.filters)
            responses *= (energy + self.settings.contrast + TINY).rsqrt()
        if self.settings.threshold is None:
            return responses.relu_()
        high, low = (_extremes(responses, pick) if peaks else responses for pick in (torch.maximum, torch.minimum))
        return torch.cat([high, -low], 3).sub_(self.settings.threshold).relu_()


def _k_means(points: Tensor, centres: Tensor, rounds: int) -> Tensor:
    """On the unit sphere, where a point and its opposite are alike."""
    for _ in range(rounds):
        likeness = points @ centres.T
        nearest = likeness.abs().argmax(1)
        centres = F.normalize(centres.index_add(0, nearest, likeness.gather(1, nearest[:, None]) * points))
    return centres


def _extremes(responses: Tensor, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Of each 2x2 places. `max_pool2d` takes longer, since it also finds where they are."""
    rows = pick(responses[:, :-1:2], responses[:, 1::2])
    return pick(rows[:, :, :-1:2], rows[:, :, 1::2])


class DeepLayer(FilterBank):
    """Responses to 3x3 patches of the first layer's, which are first shrunk in size and in channels."""

    centre: Tensor
    axes: Tensor

    def __init__(self, channels: int, settings: PatchSettings) -> None:
        kept = min(channels, _DEEP_CHANNELS)
        super().__init__(kept, settings.deep_filters, _DEEP_PATCH, 1, settings)
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("axes", torch.zeros(channels, kept))

    def shrunk(self, responses: Tensor) -> Tensor:
        means = F.avg_pool2d(responses.permute(0, 3, 1, 2), 2, ceil_mode=True).permute(0, 2, 3, 1)
        return means.clamp_(min=1e-30).sqrt_()  # a CPU takes six times as long over the roots of zeros

    def fit(self, shrunk: Tensor) -> None:
        self.centre.copy_(shrunk.mean((0, 1, 2)))
        self.axes.copy_(_principal_axes((shrunk - self.centre).flatten(0, 2))[:, : self.axes.shape[1]])
        self.choose_filters(F.unfold(self.projected(shrunk), _DEEP_PATCH, padding=1, stride=2).mT.flatten(0, 1))

    def projected(self, shrunk: Tensor) -> Tensor:
        return ((shrunk - self.centre) @ self.axes).permute(0, 3, 1, 2)

    def forward(self, responses: Tensor) -> Tensor:
        return self.respond(self.projected(self.shrunk(responses)), peaks=False)


class Rotation(nn.Module):
    """Pooled responses on the principal axes of their cells and of their channels: a far smaller map than PCA's."""

    cell_axes: Tensor
    channel_axes: Tensor

    def __init__(self, cells: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("cell_axes", torch.zeros(cells, cells))
        self.register_buffer("channel_axes", torch.zeros(channels, channels, dtype=torch.float16))

    def fit(self, pooled: Tensor) -> None:
        centred = pooled - pooled.mean(0)
        self.cell_axes.copy_(_principal_axes(centred.mT.flatten(0, 1)))
        self.channel_axes.copy_(_principal_axes(centred.flatten(0, 1)))

    def forward(self, pooled: Tensor) -> Tensor:
        return self.cell_axes.T @ (pooled @ self.channel_axes.float())


def _principal_axes(centred: Tensor) -> Tensor:
    """As columns, from the widest on."""
    return torch.linalg.eigh((centred.T @ centred).cpu().double()).eigenvectors.flip(1).float()


class PatchFeatures(FilterBank):
    """Images -> how much each cell of a grid looks like each of some patches."""

    kept: Tensor

    def __init__(self, shape: ImageShape, settings: PatchSettings) -> None:
        if settings.patch > min(shape[1:]):
            raise UserError(f"patch can be at most {min(shape[1:])}, the shorter side of the images")
        stride = min(max(1, math.isqrt(shape.height * shape.width) // 32), min(shape[1:]) // 2)
        super().__init__(shape.channels, settings.filters, settings.patch, stride, settings)
        if settings.deep_filters:
            self.deep = DeepLayer(settings.pooled_shapes[0][1], settings)
        if settings.components:
            self.rotations = nn.ModuleList(Rotation(*each) for each in settings.pooled_shapes)
            self.register_buffer("kept", torch.zeros(settings.feature_count, dtype=torch.long))

    def fit(self, data: ImageSet) -> None:
        count = min(_SOURCE_IMAGES, _SOURCE_IMAGES * 64**2 // data.images[0, 0].numel())
        shuffled = data[torch.randperm(len(data))]
        images = self.lifted(shuffled[:count].floats())
        self.choose_filters(F.unfold(images, self.settings.patch, stride=3).mT.flatten(0, 1))
        if self.settings.deep_filters:
            self.deep.fit(torch.cat([self.deep.shrunk(self.respond(part, peaks=True)) for part in _parts(images)]))
        if self.settings.components:
            sample = shuffled[:_AXES_IMAGES]
            pooled = apply(self.pooled, sample)
            for rotation, layer in zip(self.rotations, self.by_layer(pooled), strict=True):
                cast(Rotation, rotation).fit(layer)
            self.kept.copy_(self.rotated(pooled).var(0, correction=0).topk(len(self.kept)).indices)

    def lifted(self, images: Tensor) -> Tensor:
        return 2 * ((images + 1) / 2).clamp(min=0) ** self.settings.power

    def pooled(self, images: Tensor) -> Tensor:
        def of_one_side(part: Tensor) -> Tensor:
            responses = self.respond(part, peaks=True)
            layers = [_in_cells(responses, self.settings.cells)]
            if self.settings.deep_filters:
                layers.append(_in_cells(self.deep(responses), _DEEP_CELLS))
            return torch.cat(layers, 1)

        pooled = torch.cat([of_one_side(part) for part in _parts(self.lifted(images))])
        if self.settings.flip:
            pooled = pooled.lerp(torch.cat([of_one_side(part) for part in _parts(self.lifted(images.flip(3)))]), 0.5)
        return pooled**self.settings.power

    def by_layer(self, pooled: Tensor) -> list[Tensor]:
        shapes = self.settings.pooled_shapes
        layers = pooled.split([cells * channels for cells, channels in shapes], 1)
        return [layer.unflatten(1, shape) for layer, shape in zip(layers, shapes, strict=True)]

    def rotated(self, pooled: Tensor) -> Tensor:
        pairs = zip(self.rotations, self.by_layer(pooled), strict=True)
        return torch.cat([rotation(layer).flatten(1) for rotation, layer in pairs], 1)

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.pooled(images)
        return self.rotated(pooled)[:, self.kept] if self.settings.components else pooled


def _parts(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(_CACHED_IMAGES if images.is_cpu else len(images))


def _in_cells(responses: Tensor, cells: int) -> Tensor:
    return (_tents(cells, responses.shape[1:3], responses.device) @ responses.flatten(1, 2)).flatten(1)


@cache
def _tents(cells: int, sides: tuple[int, ...], device: torch.device) -> Tensor:
    """Each cell's weights on the pixels, which fall to zero at its neighbours' centres."""

    def along(pixels: int) -> Tensor:
        places = (torch.arange(pixels, device=device) + 0.5) * cells / pixels - 0.5
        return (1 - (places - torch.arange(cells, device=device)[:, None]).abs()).clamp(min=0) * cells / pixels

    return torch.kron(*map(along, sides))
