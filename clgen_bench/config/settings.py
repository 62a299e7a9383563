"""The settings that all strategies share."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
)

from clgen_bench.config.parsing import Model

BUDGET = ("iterations", "batch_size", "width")
IDENTITY = ("benchmark", "strategy", "profile", "order", "seed")

Fraction = Annotated[float, Field(ge=0, lt=1)]
Initialisation = Literal["improved", "random-all", "random-exclusive"]


class Settings(Model):
    """How a strategy trains. The defaults are the paper's; a strategy adds fields of its own in a subclass."""

    iterations: Annotated[int, Field(gt=0, le=10**8)] = 10_000
    """Steps in each experience (part of the budget)."""
    batch_size: Annotated[int, Field(ge=2, le=16_384)] = 100
    """Training images in a step (part of the budget)."""
    width: Annotated[int, Field(gt=0, le=512)] = 64
    """Channels of the networks' outermost layer (part of the budget)."""
    lr: PositiveFloat = 2e-4
    """Adam's learning rate."""
    betas: tuple[Fraction, Fraction] = (0.5, 0.999)
    """Adam's betas."""
    decay: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The last share of an experience, over which rates fall linearly."""
    average: Fraction = 0.0
    """Momentum of the weight average that predicts and draws; 0 for none."""
    average_statistics: bool = True
    """The average also covers batch norm's running statistics; otherwise it uses those of the raw weights."""
    shift: Annotated[int, Field(ge=0, le=256)] = 0
    """Augmentation: the most pixels by which a classifier's image is moved."""
    noise: NonNegativeFloat = 0.0
    """Augmentation: the spread of Gaussian noise on the images that a trunk sees, whose pixels lie in [-1, 1]."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of training; auto is bfloat16 where the hardware has it."""
