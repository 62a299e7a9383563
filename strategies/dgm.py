"""DGMw (Ostapenko et al. 2019): a generator that reserves weights by learnt masks, and grows to make up for them."""

import math
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench import GenerativeReplay, ImageShape, Strategy, Trunk, untracked

NOISE = 128
SHARPEST = 1e4
"""S, the scale at which a mask is as good as binary."""
_KERNEL = 4


def _cosh(x: Tensor) -> Tensor:
    power = x.exp()  # torch's own cosh is many times slower on a CPU
    return (power + power.reciprocal()) / 2


class MaskedLayer(nn.Module):
    """The weights of a transposed convolution that all experiences share, each through a mask of its own."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs, _KERNEL, _KERNEL) * 0.02)
        self.masks: list[Tensor] = []
        """Binary, one for each finished experience, in the shape that the layer had then."""
        self.embedding: nn.Parameter | None = None
        """e, the current experience's mask before the sigmoid."""

    def reserved(self, experiences: int | None = None) -> Tensor:
        """A, the weights that the first `experiences` use."""
        reserved = torch.zeros_like(self.weight, dtype=torch.bool)
        for mask in self.masks[:experiences]:
            reserved[: mask.shape[0], : mask.shape[1]] |= mask
        return reserved

    def open(self, inputs: int) -> int:
        """Grow by as many weights as the last experience reserved, begin a mask, and return the outputs."""
        taken = int(self.reserved().sum() - self.reserved(-1).sum())
        old_inputs, old_outputs = self.weight.shape[:2]
        outputs = old_outputs + math.ceil(taken / (inputs * _KERNEL**2))
        weight = torch.randn(inputs, outputs, _KERNEL, _KERNEL, device=self.weight.device) * 0.02
        weight[:old_inputs, :old_outputs] = self.weight.detach()
        self.weight, self.embedding = nn.Parameter(weight), nn.Parameter(torch.zeros_like(weight))
        return outputs

    def close(self) -> None:
        assert self.embedding is not None
        self.masks.append(self.embedding.detach() > 0)
        self.embedding = None

    def soft_mask(self, scale: float, ceiling: float) -> Tensor:
        assert self.embedding is not None
        embedding = self.embedding.view_as(self.embedding)
        if embedding.requires_grad and torch.is_grad_enabled():  # undo the sigmoid's flatness at this scale
            e = embedding.detach()
            factor = ceiling / scale * (_cosh((scale * e).clamp(-50, 50)) + 1) / (_cosh(e) + 1)
            embedding.register_hook(lambda gradient: gradient * factor)
        return (scale * embedding).sigmoid()

    def kernel(self, experience: int) -> Tensor:
        """The weights that an experience draws with."""
        mask = self.masks[experience] if experience < len(self.masks) else self.soft_mask(SHARPEST, SHARPEST)
        return self.weight[: mask.shape[0], : mask.shape[1]] * mask


class OwnLayers(nn.Module):
    """What one experience has to itself: its labels' codes, batch norm and the last layer."""

    def __init__(self, classes: range, widths: list[int], shape: ImageShape) -> None:
        super().__init__()
        self.classes = classes
        self.codes = nn.Embedding(len(classes), NOISE)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths)
        self.last = nn.ConvTranspose2d(widths[-1], shape.channels, _KERNEL, stride=2, padding=1)

    def forward(self, noise: Tensor, labels: Tensor, kernels: list[Tensor], shape: ImageShape) -> Tensor:
        codes = noise + self.codes(labels - self.classes.start)
        images = (codes @ kernels[0].flatten(1)).unflatten(1, kernels[0].shape[1:])  # a 1x1 image, transposed to 4x4
        for index, norm in enumerate(self.norms):
            if index:
                images = F.conv_transpose2d(images, kernels[index], stride=2, padding=1)
            height, width = (math.ceil(side / 2 ** (len(kernels) - index)) for side in shape[1:])
            images = images[..., :height, :width]  # such as 8 to 7, on the way to 28
            images = norm(images.contiguous(memory_format=torch.channels_last)).relu()
        return self.last(images)[..., : shape.height, : shape.width].float().tanh()


class DGM(Strategy):
    class Settings(Strategy.Settings):
        sparsity: NonNegativeFloat = 0.08
        """Weight (lambda) of the share of free weights that a mask takes."""
        alpha: NonNegativeFloat = 1.0
        """Weight of the generator's class loss."""
        generator_width: Annotated[int, Field(gt=0, le=512)] | None = None
        """Channels of the generator's last shared layer at the start; null for width."""
        generator_lr: PositiveFloat | None = None
        """The generator's rate; null for lr."""
        share_fakes: bool = False
        """Use one batch of fakes for the generator's update and the critic's."""
        epochs: PositiveInt | None = None
        """Train for this many epochs of the new images, in place of the budget's steps."""

    settings: Settings
    profiles = {
        "fast": {"share_fakes": True, "noise": 0.2, "lr": 2e-3, "generator_lr": 3e-4, "sparsity": 2.0},
        "paper": {"epochs": 101, "batch_size": 64, "lr": 5e-4, "sparsity": 0.001},
        "paper/28": {"lr": 2e-3, "sparsity": 0.08, "generator_width": 6},
    }
    temporary = ("reserved",)

    def build(self) -> None:
        self.model = self.make_classifier()
        self.critic = self.make_critic(self.model.trunk)
        width = self.settings.generator_width or self.settings.width
        depth = math.ceil(math.log2(max(self.shape[1:]) / _KERNEL))
        widths = [NOISE, *(width << min(level, 3) for level in reversed(range(depth)))]
        self.shared = [MaskedLayer(*pair) for pair in pairwise(widths)]
        self.own: list[OwnLayers] = []
        self.first_size = self.size()
        self.plugins += [GenerativeReplay()]  # for the class head; the generator needs none

    def size(self) -> int:
        return sum(layer.weight.numel() for layer in self.shared)

    def begin(self) -> None:
        widths = [NOISE]
        for layer in self.shared:
            widths.append(layer.open(widths[-1]))
        self.own.append(OwnLayers(range(self.old_classes, self.classes), widths[1:], self.shape))
        self.reserved = [layer.reserved() for layer in self.shared]
        self.generator_optimizer = self.adam(*self.shared, self.own[-1], lr=self.settings.generator_lr)
        self.optimizer = self.adam(self.model, self.critic)

    def scales(self) -> tuple[float, float]:
        """s, which runs from 1 / s_q to s_q in each epoch, and s_q, which runs up to S."""
        ceiling = 1 / SHARPEST + (SHARPEST - 1 / SHARPEST) * (self.iteration + 1) / self.steps
        epoch = max(2, len(self.data) // self.settings.batch_size)
        place = (self.iteration - self.steps) % epoch / (epoch - 1)  # the last step ends an epoch
        return 1 / ceiling + (ceiling - 1 / ceiling) * place, ceiling

    def fakes(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Images through the soft masks, and the share of the free weights that those masks take."""
        kernels, taken, free = [], [], []
        for layer, reserved in zip(self.shared, self.reserved, strict=True):
            mask = layer.soft_mask(*self.scales())
            kernels.append(torch.where(reserved, layer.weight.detach(), layer.weight) * mask)
            taken.append((mask * ~reserved).sum())
            free.append((~reserved).sum())
        images = self.own[-1](torch.randn(len(labels), NOISE, device=self.device), labels, kernels, self.shape)
        return images, torch.stack(taken).sum() / torch.stack(free).sum()

    def step(self, images: Tensor, labels: Tensor) -> None:
        trunk, (real, wanted) = self.model.trunk, self.random_batch(self.data)
        fakes, taken = self.fakes(wanted)
        features, values = self.judge(self.noisy(fakes))
        fake_value = values.mean()
        class_loss = self.settings.alpha * F.cross_entropy(self.model.head(features), wanted)
        sparsity = self.settings.sparsity * self.size() / self.first_size * taken
        self.minimize(class_loss + sparsity - fake_value, self.generator_optimizer, self.settings.share_fakes)

        if not self.settings.share_fakes:
            with torch.no_grad():
                fakes, _ = self.fakes(wanted)
            fake_value = self.judge(self.noisy(fakes))[1].mean()
        noisy, images = self.noisy(real), self.augment(images)
        if isinstance(trunk, Trunk):
            of_real, of_batch = trunk(torch.cat([noisy, images])).chunk(2)
        else:  # batch norm must treat the new classes' real images as it does their fakes
            of_real, of_batch = untracked(trunk, noisy), trunk(images)
        critic_loss = fake_value - self.critic(of_real, noisy).mean() + self.gradient_penalty(real, fakes.detach())
        scores = self.model.head(of_batch)
        self.update(scores, critic_loss + F.cross_entropy(scores, labels))

    def judge(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Their features and the critic's values."""
        features = untracked(self.model.trunk, images)
        return features, self.critic(features, images)

    def gradient_penalty(self, real: Tensor, fakes: Tensor) -> Tensor:
        between = real.lerp(fakes, torch.rand(len(real), 1, 1, 1, device=self.device)).requires_grad_()
        critics = self.judge(between)[1].view(len(real), -1).unbind(1)
        slopes = [torch.autograd.grad(values.sum(), between, create_graph=True)[0] for values in critics]
        return (torch.cat(slopes).flatten(1).norm(dim=1) - 1).square().mean()

    def end(self) -> None:
        for layer in self.shared:
            layer.close()
        self.own[-1].eval().requires_grad_(False)

    def draw(self, labels: Tensor) -> Tensor:
        noise = torch.randn(len(labels), NOISE, device=self.device)
        images = torch.empty(len(labels), *self.shape, device=self.device)
        for experience, own in enumerate(self.own):
            if (rows := (labels >= own.classes.start) & (labels < own.classes.stop)).any():
                kernels = [layer.kernel(experience) for layer in self.shared]
                images[rows] = own(noise[rows], labels[rows], kernels, self.shape)
        return images

    def count_steps(self, images: int) -> int:
        epochs = self.settings.epochs
        return epochs * max(2, len(self.data) // self.settings.batch_size) if epochs else self.settings.iterations

    def departure(self) -> str | None:
        epochs, width = self.settings.epochs, self.settings.generator_width
        parts = (f"{epochs} epochs" if epochs else "", f"generator width {width}" if width else "")
        return ", ".join(filter(None, parts)) or None
