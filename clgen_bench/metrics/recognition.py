"""Whether samples show their class: judged by real images, and judged on real images."""

from statistics import fmean

from clgen_bench.metrics.interface import ClassMetric, ClassSamples, SampleMetric, Samples
from clgen_bench.metrics.linear import LinearDiscriminant
from clgen_bench.metrics.real import RealImages


class Fidelity(ClassMetric):
    """The share of a class's samples that a classifier fitted on real images takes for that class."""

    name, title, higher_is_better = "fidelity", "Fidelity (%)", True

    def measure(self, samples: ClassSamples) -> float:
        return self.real.classifier.recall(samples.features, samples.label)


class Cas(SampleMetric):
    """Classification accuracy score: how a classifier fitted on samples does on real test images."""

    name, title, higher_is_better = "cas", "CAS (%)", True

    def measure(self, samples: Samples) -> float:
        fitted = LinearDiscriminant(samples.features[samples.labels == label] for label in self.real.labels)
        return _test_accuracy(fitted, self.real)


class CasCeiling(SampleMetric):
    """The same score with the real training images in place of samples."""

    name, title, higher_is_better = "cas_ceiling", "CAS of real images (%)", None

    def measure(self, samples: Samples) -> float:
        return _test_accuracy(self.real.classifier, self.real)


def _test_accuracy(classifier: LinearDiscriminant, real: RealImages) -> float:
    return fmean(classifier.recall(real.test_features(label), label) for label in real.labels)
