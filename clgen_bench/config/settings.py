"""Typed settings, the profiles of each image size, and the layers that override them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    StrictStr,
    field_validator,
)

from clgen_bench.config.parsing import Model, dotted_fields, flatten, merge, validate
from clgen_bench.errors import StrategyError, unknown

BUDGET = ("iterations", "batch_size", "width")
IDENTITY = ("benchmark", "strategy", "profile", "order", "seed")
EXTRACTORS = ("resnet18", "inception", "inception-tv", "timm:NAME", "none")

Fraction = Annotated[float, Field(ge=0, lt=1)]
ClassOrder = Annotated[list[StrictStr | StrictInt], Field(min_length=1)]
Initialisation = Literal["improved", "random-all", "random-exclusive"]


class Settings(Model):
    """How a strategy trains. The defaults are the paper's; a strategy adds fields of its own in a subclass."""

    iterations: PositiveInt = 10_000
    """Steps in each experience (part of the budget)."""
    batch_size: Annotated[int, Field(ge=2)] = 100
    """Training images in a step (part of the budget)."""
    width: PositiveInt = 64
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
    shift: NonNegativeInt = 0
    """Augmentation: the most pixels by which a classifier's image is moved."""
    noise: NonNegativeFloat = 0.0
    """Augmentation: the spread of Gaussian noise on the images that a trunk sees, whose pixels lie in [-1, 1]."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of training; auto is bfloat16 where the hardware has it."""


class FidSettings(Model):
    extractor: str = "resnet18"
    """resnet18, inception, inception-tv, timm:NAME or none."""
    samples: Annotated[int, Field(ge=2)] = 1000
    """Images drawn for each class."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the extractor."""
    weights: str | None = None
    """A local file with the extractor's weights."""

    @field_validator("extractor")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in EXTRACTORS and not name.startswith("timm:"):
            raise unknown("FID extractor", name, EXTRACTORS)
        return name


class Protocol(Model):
    """What a run learns from and how it is measured. Strategies do not see it."""

    split: Literal["test", "validation"] = "test"
    """What is scored; validation holds out a tenth of the training images."""
    class_order: ClassOrder | None = None
    """An order of your own, by class name or index."""
    images_per_class: Annotated[int, Field(ge=2)] | None = None
    """Use only this many training and test images of each class."""
    evaluations: PositiveInt = 20
    """Accuracy measurements in each experience."""
    fid: FidSettings = FidSettings()


_FAST = {
    "iterations": 4000,
    "batch_size": 32,
    "width": 20,
    "lr": 1e-3,
    "betas": (0, 0.99),
    "decay": 0.4,
    "average": 0.998,
    "shift": 1,
}
_PAPER = {"fid": {"extractor": "inception", "samples": 10_000}}
_SMOKE = {
    "iterations": 4,
    "batch_size": 16,
    "width": 4,
    "images_per_class": 32,
    "evaluations": 2,
    "fid": {"extractor": "none", "samples": 16},
}
PROFILES: dict[int, dict[str, dict[str, Any]]] = {
    28: {"fast": _FAST, "paper": _PAPER, "smoke": _SMOKE},
    32: {"fast": _FAST, "paper": _PAPER, "smoke": _SMOKE},
    64: {
        "fast": _FAST | {"width": 8},
        "paper": _PAPER | {"batch_size": 64, "betas": (0, 0.9)},
        "smoke": _SMOKE | {"width": 2, "batch_size": 8},
    },
}


def resolve(settings_type: type[Settings], *layers: Mapping[str, Any]) -> tuple[Settings, Protocol]:
    """Merge the layers, and hand each key to the model that owns it."""
    if taken := settings_type.model_fields.keys() & {*Protocol.model_fields, *IDENTITY}:
        raise StrategyError(f"a strategy's setting cannot be called {min(taken)!r}: the run uses that name")
    values = merge(*layers)
    known = dotted_fields(settings_type) | dotted_fields(Protocol)
    for key in flatten(values):
        if not any(key == name or key.startswith(f"{name}.") for name in known):
            raise unknown("setting", key, known)
    own = {key: value for key, value in values.items() if key in settings_type.model_fields}
    return validate(settings_type, own), validate(Protocol, {key: values[key] for key in values.keys() - own.keys()})
