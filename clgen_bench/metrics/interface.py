"""What a metric is and what it is given. The built-in scores of images are written against this too."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from clgen_bench.metrics.real import RealImages


@dataclass(frozen=True, eq=False)
class Predictions:
    """A learner's answers on the test images of the classes seen."""

    scores: Tensor
    """(images, classes); the largest of a row is its prediction"""
    labels: Tensor
    classes: list[str]
    """The name of each label."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Generated images."""

    images: Tensor
    """uint8, (count, channels, height, width)"""
    labels: Tensor
    features: Tensor
    """From the FID's extractor: float32, (count, features)"""


@dataclass(frozen=True, eq=False)
class ClassSamples(Samples):
    """Generated images of one class."""

    label: int


class Metric(ABC):
    """A score at each experience's end. Each time it is a new instance, so resuming a run cannot change it."""

    name: ClassVar[str]
    """In metrics.csv; by default the entry point's name, or the class's in snake case."""
    title: ClassVar[str]
    """In tables and figures."""
    higher_is_better: ClassVar[bool | None]
    """None if neither way is."""
    digits: ClassVar[int] = 2


class PredictionMetric(Metric):
    @abstractmethod
    def measure(self, predictions: Predictions) -> float | None:
        """None where the score is not defined."""


class ImageMetric(Metric):
    def __init__(self, real: RealImages) -> None:
        self.real = real


class ClassMetric(ImageMetric):
    """It gets a row for each class, and its score is their mean."""

    @abstractmethod
    def measure(self, samples: ClassSamples) -> float | None:
        """None where the score is not defined."""


class SampleMetric(ImageMetric):
    """It sees all classes at once."""

    MOST_PER_CLASS: ClassVar[int] = 1000
    """The features of 10,000 samples of 100 classes would take gigabytes."""

    @abstractmethod
    def measure(self, samples: Samples) -> float | None:
        """None where the score is not defined."""
