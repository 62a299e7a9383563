"""What a run learns from and how it is measured. Strategies do not see these settings."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveInt,
    StrictInt,
    StrictStr,
    field_validator,
)

from clgen_bench.config.parsing import Model
from clgen_bench.errors import unknown

EXTRACTORS = ("resnet18", "inception", "inception-tv", "timm:NAME", "dinov2", "dinov2:NAME", "none")

ClassOrder = Annotated[list[StrictStr | StrictInt], Field(min_length=1)]


class FidSettings(Model):
    extractor: str = "resnet18"
    """resnet18, inception, inception-tv, timm:NAME, dinov2, dinov2:NAME or none."""
    samples: Annotated[int, Field(ge=2, le=200_000)] = 1000
    """Images drawn for each class."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the extractor."""
    weights: str | None = None
    """A local file with the extractor's weights."""

    @field_validator("extractor")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in EXTRACTORS and not name.startswith(("timm:", "dinov2:", "dinov2@")):
            raise unknown("FID extractor", name, EXTRACTORS)
        return name


class Protocol(Model):
    split: Literal["test", "validation"] = "test"
    """What is scored; validation holds out a tenth of the training images."""
    class_order: ClassOrder | None = None
    """An order of your own, by class name or index."""
    classes_per_experience: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """One number, or one for each experience; null for the benchmark's."""
    images_per_class: Annotated[int, Field(ge=2)] | None = None
    """Use only this many training and test images of each class."""
    evaluations: Annotated[int, Field(gt=0, le=10_000)] = 20
    """Accuracy measurements in each experience."""
    fid: FidSettings = FidSettings()
    # Never dumped: a metric does not change what is trained, and a run's folder must name no code.
    extra_metrics: list[StrictStr | type] = Field(default=[], exclude=True)
    """Metrics to measure besides the usual ones, each a name or FILE.py:CLASS."""

    @field_validator("extra_metrics", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, str | type) else given
