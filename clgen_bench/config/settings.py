"""The settings that all strategies share."""

import inspect
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from clgen_bench.config.parsing import Model

BACKBONE = ("backbone", "pretrained", "freeze", "backbone_size")
BUDGET = ("iterations", "batch_size", "width", *BACKBONE, "generator")
IDENTITY = ("benchmark", "strategy", "profile", "order", "seed")
_REDEFINABLE = {*BACKBONE, "feature_gain", "generator", "smooth_generator", "crop", "flip"}
"""Strategies that are older than these settings may use their names for something else."""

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
    backbone: str = "paper"
    """The shared network: paper, resnet18, resnet18-slim, timm:NAME or FILE.py:CLASS (part of the budget)."""
    pretrained: bool = False
    """A timm backbone starts from its published weights (part of the budget)."""
    freeze: bool = False
    """The backbone does not learn, nor does its batch norm (part of the budget)."""
    backbone_size: Annotated[int, Field(ge=8, le=1024)] | None = None
    """The side to which a timm backbone resizes images; null for the one that it needs or was pretrained at."""
    feature_gain: Annotated[float, Field(gt=0, le=10**6)] = 1.0
    """The factor on the features of the paper's backbone. From 48 pixels on, they are tiny without it."""
    generator: str = "paper"
    """The shared generator: paper, resnet or FILE.py:CLASS (part of the budget)."""
    smooth_generator: bool = False
    """The paper's generator repeats pixels in place of its transposed convolutions, which leave a chequered pattern."""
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
    crop: Annotated[int, Field(ge=0, le=256)] = 0
    """Augmentation: a random crop of a classifier's image, after a black border of so many pixels; 4 is usual."""
    flip: bool = False
    """Augmentation: half of a classifier's images are mirrored. The benchmark must allow it."""
    noise: NonNegativeFloat = 0.0
    """Augmentation: the spread of Gaussian noise on the images that a trunk sees, whose pixels lie in [-1, 1]."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of training; auto is bfloat16 where the hardware has it."""


class ExemplarSettings(Settings):
    """For the methods that keep a few real images."""

    exemplars: PositiveInt = 20
    """Real images kept of each class."""
    memory: Annotated[int, Field(gt=0, le=10**6)] | None = None
    """Real images kept in all, in place of a number for each class."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.memory and self.exemplars != type(self).model_fields["exemplars"].default:
            raise ValueError("memory takes the place of exemplars; set only one of the two")
        return self

    @property
    def per_class(self) -> int | None:
        """None if `memory` decides."""
        return None if self.memory else self.exemplars


def redefines(settings_type: type[Settings], key: str) -> bool:
    subclasses = (base for base in settings_type.__mro__ if base is not Settings)
    return key in _REDEFINABLE and any(key in inspect.get_annotations(base) for base in subclasses)


def shared_value(settings: Settings, key: str) -> Any:
    """The value on which the suite acts: the default, if the strategy has a setting of its own by that name."""
    return Settings.model_fields[key].default if redefines(type(settings), key) else getattr(settings, key)
