"""The generator of `introgan-plus` for colour images: a diffusion model that is small enough for a CPU.

It is scaled and trained as in Karras et al. (2022), and draws by the stochastic DPM-Solver++(2M) (Lu et al. 2022) with
classifier-free guidance (Ho and Salimans 2022).
"""

import math
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import ImageShape, Settings
from clgen_strategies.drawer import Drawer

_LARGEST_SIDE, _SHRINK = 32, 8
"""Larger images are drawn at this size and enlarged. The innermost level has an eighth of the side."""
_EMBEDDING, _WAVES = 32, 8
_SPREAD = 0.5
"""Of the pixels of natural images in [-1, 1]."""
_LOG_NOISE_MEAN, _LOG_NOISE_SPREAD = -0.3, 1.2
_UNLABELLED = 0.1
_MOST_NOISE, _LEAST_NOISE = 40, 0.05
_GUIDED_NOISE = 0.2, 10
"""Outside these levels guidance would double the work for little change."""
_CACHED_IMAGES = 50


class DenoiserSettings(Settings):
    channels: Annotated[int, Field(ge=1, le=512)] = 32
    """Of the outermost of a denoiser's three levels; the others have twice and three times as many."""
    sampling_steps: Annotated[int, Field(ge=2, le=1000)] = 8
    """Noise levels in drawing an image."""
    guidance: NonNegativeFloat = 4.0
    """The factor on what the class adds to a denoised image; 1 for no guidance."""


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        self.modulation = nn.Linear(_EMBEDDING, 2 * channels)
        self.second.weight.data *= 0.1

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        gain, bias = self.modulation(embedding)[..., None, None].chunk(2, 1)
        return maps + self.second(F.silu(torch.addcmul(bias, self.first(F.group_norm(maps, 1)), 1 + gain)))


class Level(nn.Module):
    """Of a U-Net: it works at half the size of its input, around the levels inside it."""

    def __init__(self, outer: int, channels: int, *inner: int) -> None:
        super().__init__()
        self.down, self.up = nn.Conv2d(outer, channels, 2, 2), nn.Conv2d(channels, 4 * outer, 1)
        self.blocks = nn.ModuleList(Block(channels) for _ in range(2 if inner else 1))
        self.inner = Level(channels, *inner) if inner else None

    def forward(self, maps: Tensor, embedding: Tensor, layout: Tensor) -> Tensor:
        maps = self.down(maps)
        if self.inner is None:
            maps = self.blocks[0](maps + layout.to(maps.dtype), embedding)
        else:
            maps = self.blocks[0](maps, embedding)
            maps = self.blocks[1](maps + self.inner(maps, embedding, layout), embedding)
        return F.pixel_shuffle(self.up(maps), 2)


class Denoiser(Drawer):
    def __init__(self, shape: ImageShape, classes: range, settings: DenoiserSettings) -> None:
        super().__init__(classes)
        self.shape, self.settings, width = shape, settings, settings.channels
        scale = min(1, _LARGEST_SIDE / max(shape[1:]))
        self.inmost = tuple(max(1, round(side * scale / _SHRINK)) for side in shape[1:])
        self.size = tuple(_SHRINK * side for side in self.inmost)
        self.net = Level(shape.channels, width, 2 * width, 3 * width)
        # Where it meets pixels, overlapping kernels keep the blocks' edges from showing.
        self.net.down = nn.Conv2d(shape.channels, width, 4, 2, 1)
        self.net.up = nn.Conv2d(width, 4 * shape.channels, 3, padding=1)
        self.net.up.weight.data *= 0.1
        self.of_noise = nn.Linear(2 * _WAVES, _EMBEDDING)
        rows = len(classes) + 1  # the last is for no class
        self.label_rows = nn.Parameter(0.5 * torch.randn(rows, _EMBEDDING))
        self.layout_label_rows = nn.Parameter(torch.zeros(rows, self.inmost[0] * self.inmost[1] * 3 * width))

    def matrices(self) -> list[Tensor]:
        assert self.net.inner is not None
        layers = [*self.net.blocks.modules(), *self.net.inner.modules()]
        return [layer.weight for layer in layers if isinstance(layer, nn.Conv2d)]

    def large_weights(self) -> list[tuple[nn.Module, str]]:
        return [*super().large_weights(), (self, "layout_label_rows")]

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        matrices = set(self.matrices())
        others = [weight for weight in self.parameters() if weight not in matrices]
        return [{"params": others, "lr": 5 * lr, "betas": (0.9, 0.99)}]

    def denoised(self, noisy: Tensor, noise: Tensor, rows: Tensor) -> Tensor:
        angles = noise.log()[:, None] * torch.linspace(0.2, 2, _WAVES, device=noise.device)
        embedding = self.of_noise(torch.cat([angles.sin(), angles.cos()], 1)) + F.embedding(rows, self.label_rows)
        layout = F.embedding(rows, self.layout_label_rows).view(len(rows), *self.inmost, -1).permute(0, 3, 1, 2)
        noise = noise.view(-1, 1, 1, 1)
        spread = (noise**2 + _SPREAD**2).sqrt()
        scaled = (noisy / spread).contiguous(memory_format=torch.channels_last)
        return _SPREAD / spread * (_SPREAD * scaled + noise * self.net(scaled, F.silu(embedding), layout).float())

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        images, count = _resized(images, self.size), len(images)
        shares = (torch.randperm(count, device=images.device) + torch.rand(count, device=images.device)) / count
        noise = (_LOG_NOISE_MEAN + _LOG_NOISE_SPREAD * 2**0.5 * (0.999 * (2 * shares - 1)).erfinv()).exp()
        rows = (labels - self.first_class).masked_fill(torch.rand_like(noise) < _UNLABELLED, len(self.label_rows) - 1)
        errors = self.denoised(images + noise.view(-1, 1, 1, 1) * torch.randn_like(images), noise, rows) - images
        return (errors.square().mean((1, 2, 3)) * (noise**-2 + _SPREAD**-2)).mean()

    def guided(self, noisy: Tensor, level: float, rows: Tensor) -> Tensor:
        noise = noisy.new_full((len(rows),), level)
        clean = self.denoised(noisy, noise, rows)
        if self.settings.guidance != 1 and _GUIDED_NOISE[0] < level < _GUIDED_NOISE[1]:
            unlabelled = self.denoised(noisy, noise, torch.full_like(rows, len(self.label_rows) - 1))
            clean = unlabelled.lerp(clean, self.settings.guidance)
        return clean.clamp(-1, 1)

    def sample(self, rows: Tensor) -> Tensor:
        levels = torch.linspace(_MOST_NOISE ** (1 / 7), _LEAST_NOISE ** (1 / 7), self.settings.sampling_steps) ** 7
        noisy = _MOST_NOISE * torch.randn(len(rows), self.shape.channels, *self.size, device=rows.device)
        before: tuple[Tensor, float] | None = None
        for level, lower in pairwise(levels.tolist()):
            clean, gap = self.guided(noisy, level, rows), math.log(level / lower)
            aim = clean + (clean - before[0]) * gap / before[1] / 2 if before else clean
            kept = (lower / level) ** 2
            noisy = aim.lerp(noisy, kept) + lower * (1 - kept) ** 0.5 * torch.randn_like(noisy)
            before = clean, gap
        return self.guided(noisy, _LEAST_NOISE, rows)

    def forward(self, labels: Tensor) -> Tensor:
        parts = (labels - self.first_class).split(_CACHED_IMAGES if labels.is_cpu else len(labels))
        return _resized(torch.cat([self.sample(rows) for rows in parts]), self.shape[1:]).clamp(-1, 1)


def _resized(images: Tensor, size: tuple[int, ...]) -> Tensor:
    return images if images.shape[2:] == size else F.interpolate(images, size, mode="bicubic", antialias=True)
