"""A dataset in one class order, as Avalanche streams."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.benchmarks.utils import _make_taskaware_classification_dataset
from torch import Tensor

from clgen_bench.config.protocol import Protocol
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.definition import Definition
from clgen_bench.data.images import ImageSet, ImageShape, to_floats
from clgen_bench.data.selection import Selection
from clgen_bench.errors import StrategyError


class _Items(torch.utils.data.Dataset):
    """Images one at a time, for Avalanche's own loaders."""

    def __init__(self, data: ImageSet) -> None:
        self.data, self.targets = data, data.labels.tolist()

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return to_floats(self.data.image(row)[None])[0], self.targets[row]


def as_avalanche(data: ImageSet) -> Any:
    return _make_taskaware_classification_dataset(_Items(data.to(torch.device("cpu"))), task_labels=0)


class Benchmark:
    """The streams of one class order. Labels count from 0 in the order in which the classes arrive."""

    def __init__(self, data: Dataset, experiences: Sequence[Sequence[str]], definition: Definition | None = None):
        self.definition = definition
        self.classes = [name for experience in experiences for name in experience]
        """The name of each label."""
        self.sizes = [len(experience) for experience in experiences]
        self.seen = list(accumulate(self.sizes))
        """How many classes have arrived by the end of each experience."""
        self.shape = ImageShape(*data.image_shape)

        data = data.only(self.classes)
        self._train, self._test = (
            ImageSet(Selection.of(split.images), torch.from_numpy(split.labels)) for split in (data.train, data.test)
        )
        # class_incremental_benchmark would drop leftover classes, and break the stock LwF, DER and iCaRL.
        scenario = nc_benchmark(
            _Items(self._train),
            _Items(self._test),
            len(self.sizes),
            task_labels=False,
            shuffle=False,
            fixed_class_order=list(range(len(self.classes))),
            per_exp_classes=dict(enumerate(self.sizes)),
            class_ids_from_zero_from_first_exp=True,
        )
        scenario.clgen_benchmark = self
        self.train_stream, self.test_stream = scenario.train_stream, scenario.test_stream

    @classmethod
    def prepare(cls, definition: Definition, data: Dataset, order: int, protocol: Protocol) -> Benchmark:
        experiences = definition.experiences(data.classes, order, protocol)
        return cls(data.under(protocol), experiences, definition)

    def experience_after(self, done: int, labels: Sequence[int], experience: Any) -> int:
        """The number of the experience that brings `labels`, or of the last if they are several experiences' worth."""
        origin = getattr(getattr(experience, "benchmark", None), "clgen_benchmark", self)
        if (origin.classes, origin.sizes) != (self.classes, self.sizes):
            raise StrategyError("the strategy trains on another benchmark or class order than its Evaluation was given")
        old = self.seen[done - 1] if done else 0
        new = sorted(label for label in labels if label >= old)
        if new != list(range(old, old + len(new))) or old + len(new) not in self.seen[done:]:
            raise StrategyError(
                f"after {old} classes came an experience with the labels {sorted(labels)}. Evaluation needs each of "
                "the benchmark's experiences once, whole and in order, and so cannot follow an online stream"
            )
        return self.seen.index(old + len(new)) + 1

    def train_images(self, labels: range) -> ImageSet:
        return _with_labels(self._train, labels)

    def test_images(self, labels: range) -> ImageSet:
        return _with_labels(self._test, labels)


def _with_labels(data: ImageSet, labels: range) -> ImageSet:
    return data[(data.labels >= labels.start) & (data.labels < labels.stop)]


def training_images(experience: Any) -> ImageSet:
    """An experience as tensors: by indexing if it is ours, since Avalanche has no batched access."""
    benchmark = getattr(getattr(experience, "benchmark", None), "clgen_benchmark", None)
    if benchmark and experience.origin_stream.name == "train":
        untouched = experience.benchmark.stream_definitions["train"].exps_data[experience.current_experience]
        if experience.dataset is untouched:
            labels = experience.classes_in_this_experience
            return benchmark.train_images(range(min(labels), max(labels) + 1))
    return ImageSet.of(experience.dataset)
