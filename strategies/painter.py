"""The generator of `introgan-plus` for small grey images. It draws a thumbnail and then the image, value by value.

Each value comes from a mixture of logistics (as in PixelCNN++, Salimans et al. 2017), which a small network
computes from the values around it. Training needs only a few places of an image, so a step is cheap.
"""

import math
from functools import cache
from typing import Annotated, NamedTuple

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import ImageShape, Settings
from clgen_strategies.drawer import Drawer

_SHRINK = 4
"""An image's side over its thumbnail's."""
_GUIDE_RADIUS = 2
_LOGISTICS = 5
_HALF_LEVEL = 1 / 255
"""Half the gap between two of the 256 values in [-1, 1]."""


class PainterSettings(Settings):
    hidden: Annotated[int, Field(ge=2, le=8192)] = 192
    """Units in a painter's layers. It takes the place of width."""
    radius: Annotated[int, Field(gt=0, le=32)] = 3
    """How far a pixel sees the pixels drawn before it."""
    places: Annotated[int, Field(gt=0, le=10**5)] = 72
    """Values of each image that a step learns from."""
    temperature: PositiveFloat = 0.8
    """The factor on the noise with which pixels are drawn; at 1, errors pile up into blotches."""


class Layout(NamedTuple):
    """What each value of an image is predicted from. A canvas is a row of the image's values, its guide's, and -1."""

    shape: ImageShape
    radius: int
    guided: bool


def _coordinates(shape: ImageShape) -> tuple[Tensor, ...]:
    return torch.unravel_index(torch.arange(shape.channels * shape.height * shape.width), shape)


@cache
def _contexts(layout: Layout, device: torch.device) -> Tensor:
    """For each value, the places on the canvas that it sees. The first two are its left and upper neighbours."""
    channels, height, width = layout.shape
    channel, row, column = _coordinates(layout.shape)
    blank = len(row) * (1 + layout.guided)

    def place(down: int, across: int, back: int, start: int = 0) -> Tensor:
        y, x = row + down, column + across
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return torch.where(inside, start + ((channel - back) % channels * height + y) * width + x, blank)

    def square(radius: int) -> list[tuple[int, int]]:
        return [(down, across) for down in range(-radius, radius + 1) for across in range(-radius, radius + 1)]

    earlier = dict.fromkeys([(0, -1), (-1, 0), *(offset for offset in square(layout.radius) if offset < (0, 0))])
    places = [place(*offset, back) for back in range(channels) for offset in earlier]
    places += [torch.where(channel >= back, place(0, 0, back), blank) for back in range(1, channels)]
    for down, across in square(_GUIDE_RADIUS) if layout.guided else []:
        places += [place(_SHRINK * down, _SHRINK * across, back, len(row)) for back in range(channels)]
    return torch.stack(places, 1).to(device)


@cache
def _positions(shape: ImageShape, device: torch.device) -> Tensor:
    return torch.cat([F.one_hot(coordinate) for coordinate in _coordinates(shape)], 1).float().to(device)


@cache
def _waves(layout: Layout, device: torch.device) -> list[Tensor]:
    """The values in groups that see only earlier groups, so that each can be drawn at once."""
    channel, row, column = _coordinates(layout.shape)
    wave = (column + (layout.radius + 1) * row) * layout.shape.channels + channel
    return [(wave == number).nonzero()[:, 0].to(device) for number in wave.unique()]


def _rounded(values: Tensor) -> Tensor:
    return ((values.clamp(-1, 1) + 1) * 127.5).round() / 127.5 - 1


class Brush(nn.Module):
    """The distribution of one value, given its context, its position and the class."""

    def __init__(self, layout: Layout, classes: int, hidden: int, depth: int) -> None:
        super().__init__()
        self.layout = layout
        self.first = nn.Linear(2 * _contexts(layout, torch.device("cpu")).shape[1] + sum(layout.shape), hidden)
        self.label_rows = nn.Parameter(0.1 * torch.randn(classes, hidden))
        self.layers = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(depth))
        self.last = nn.Linear(hidden, 3 * _LOGISTICS)
        self.last.weight.data *= 0.1
        self.last.bias.data[-_LOGISTICS:] = torch.linspace(-4, -1, _LOGISTICS)

    def canvas(self, images: Tensor, thumbnails: Tensor | None) -> Tensor:
        guide = [] if thumbnails is None else [F.interpolate(thumbnails, scale_factor=_SHRINK, mode="bilinear")]
        guide = [each[..., : images.shape[2], : images.shape[3]] for each in guide]
        return F.pad(torch.cat([images, *guide], 1).flatten(1), (0, 1), value=-1)

    def forward(self, canvas: Tensor, places: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logistics' log-weights, centres and scales, at a row of `places` for each canvas or one for all."""
        seen = F.embedding(places, _contexts(self.layout, canvas.device)).expand(len(canvas), -1, -1)
        context = canvas.gather(1, seen.flatten(1)).view(seen.shape)
        base = context[..., :2].mean(2, keepdim=True)
        # Both views magnify small differences: those near black, and those from the nearest neighbours.
        views = (16 * context + 17).log() / 2 - 1, (6 * (context - base)).tanh()
        position = F.embedding(places, _positions(self.layout.shape, canvas.device)).expand(len(canvas), -1, -1)
        hidden = self.first(torch.cat([*views, position], 2))
        hidden = F.relu(hidden + F.embedding(labels, self.label_rows).to(hidden.dtype)[:, None])
        for layer in self.layers:
            hidden = hidden + F.relu(layer(hidden))
        weights, offsets, log_scales = self.last(hidden).float().movedim(2, 0).contiguous().chunk(3)
        return weights.log_softmax(0), base[..., 0] + offsets, log_scales.clamp(-7, 2).exp()

    def loss(self, images: Tensor, thumbnails: Tensor | None, labels: Tensor, count: int) -> Tensor:
        """The negative log-likelihood at `count` random places. The end values take the tails beyond them."""
        canvas = self.canvas(images, thumbnails)
        places = torch.randint(images[0].numel(), (len(images), count), device=images.device)
        weights, centres, scales = self(canvas, places, labels)
        values = canvas.gather(1, places)
        not_black, not_white = values > _HALF_LEVEL - 1, values < 1 - _HALF_LEVEL
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a))
        log_mass = (
            not_white * F.logsigmoid((values + _HALF_LEVEL - centres) / scales)
            + not_black * F.logsigmoid((centres - values + _HALF_LEVEL) / scales)
            + (not_black & not_white) * (-torch.expm1(-2 * _HALF_LEVEL / scales)).log()
        )
        return -(weights + log_mass).logsumexp(0).mean()

    def draw(self, thumbnails: Tensor | None, labels: Tensor, temperature: float) -> Tensor:
        images = torch.zeros(len(labels), *self.layout.shape, device=labels.device)
        canvas = self.canvas(images, thumbnails)
        for places in _waves(self.layout, labels.device):
            weights, centres, scales = self(canvas, places[None], labels)
            chosen = (weights.exp().cumsum(0)[:-1] < torch.rand_like(weights[0])).sum(0, keepdim=True)
            noise = temperature * torch.rand_like(weights[0]).logit(1e-5)
            canvas[:, places] = _rounded((centres + scales * noise).gather(0, chosen)[0])
        return canvas[:, : images[0].numel()].reshape(images.shape)


class Painter(Drawer):
    def __init__(self, shape: ImageShape, classes: range, settings: PainterSettings) -> None:
        super().__init__(classes)
        self.settings = settings
        small = ImageShape(shape.channels, math.ceil(shape.height / _SHRINK), math.ceil(shape.width / _SHRINK))
        self.coarse = Brush(Layout(small, 6, guided=False), len(classes), 2 * settings.hidden // 3, depth=2)
        self.fine = Brush(Layout(shape, settings.radius, guided=True), len(classes), settings.hidden, depth=3)

    def matrices(self) -> list[Tensor]:
        return [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        thumbnails, labels = _rounded(F.avg_pool2d(images, _SHRINK, ceil_mode=True)), labels - self.first_class
        count = self.settings.places
        return self.coarse.loss(thumbnails, None, labels, 1 + count // 4) + self.fine.loss(
            images, thumbnails, labels, count
        )

    def forward(self, labels: Tensor) -> Tensor:
        labels = labels - self.first_class
        return self.fine.draw(self.coarse.draw(None, labels, 1), labels, self.settings.temperature)
