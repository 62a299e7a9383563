"""The real images that generated ones are measured against."""

from functools import cached_property

from torch import Tensor

from clgen_bench.data.stream import Benchmark
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.metrics.linear import LinearDiscriminant


class RealImages:
    """Those of the classes seen so far: uint8 images, and their features from the FID's extractor."""

    def __init__(self, benchmark: Benchmark, extractor: Extractor, classes: int) -> None:
        self._benchmark, self._extractor = benchmark, extractor
        self.classes = benchmark.classes[:classes]
        """The name of each label."""
        self.labels = range(classes)

    def train_images(self, label: int | None = None) -> Tensor:
        """Of one class, or of all."""
        return self._benchmark.train_images(self._chosen(label)).images

    def test_images(self, label: int | None = None) -> Tensor:
        """Of one class, or of all."""
        return self._benchmark.test_images(self._chosen(label)).images

    def train_features(self, label: int) -> Tensor:
        return self._extractor.cached(self.train_images(label))

    def test_features(self, label: int) -> Tensor:
        return self._extractor.cached(self.test_images(label))

    @cached_property
    def classifier(self) -> LinearDiscriminant:
        """Fitted on the features of all their training images, and so the same for every method."""
        return LinearDiscriminant(map(self.train_features, self.labels))

    def _chosen(self, label: int | None) -> range:
        return self.labels if label is None else range(label, label + 1)
