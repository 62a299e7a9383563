"""What the GAN methods share: their settings, their losses, and a plain GAN's step."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from clgen_bench.config.settings import Initialisation, Settings
from clgen_bench.learners.strategy import Strategy
from clgen_bench.nets.generators import NoiseToImages


class GANSettings(Settings):
    generator_lr: PositiveFloat | None = None
    """The generator's rate; null for lr."""
    share_fakes: bool = False
    """Use one batch of fakes for the generator's update and the discriminator's."""
    init: Initialisation = "improved"
    """How the weights start when new classes arrive."""


def generator_loss(fake_logits: Tensor) -> Tensor:
    """mean softplus(-D(G(z)))"""
    return F.softplus(-fake_logits).mean()


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """(mean softplus(-D(x)) + mean softplus(D(G(z)))) / 2"""
    return (F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()) / 2


def gan_step(
    strategy: Strategy,
    generator: NoiseToImages,
    discriminator: nn.Module,
    optimizers: tuple[Optimizer, Optimizer],
    images: Tensor,
) -> None:
    """Update an unconditional generator and then its discriminator. The strategy's settings are `GANSettings`."""
    assert isinstance(strategy.settings, GANSettings)
    share = strategy.settings.share_fakes
    fake_logits = discriminator(strategy.noisy(generator(generator.noise(len(images)))))
    strategy.minimize(generator_loss(fake_logits), optimizers[0], keep_graph=share)
    if not share:
        with torch.no_grad():
            fresh = generator(generator.noise(len(images)))
        fake_logits = discriminator(strategy.noisy(fresh))
    strategy.minimize(discriminator_loss(discriminator(strategy.noisy(images)), fake_logits), optimizers[1])
