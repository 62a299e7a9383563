"""A whole dataset in memory, as bytes, and the ways of splitting it."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clgen_bench.config.protocol import Protocol
from clgen_bench.data.pixels import chunks
from clgen_bench.errors import UserError

MAX_BYTES = 16 * 2**30
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    images: np.ndarray
    """uint8, (count, channels, size, size)"""
    labels: np.ndarray
    """int64 indices into the class list"""

    def __getitem__(self, rows: np.ndarray) -> "Split":
        return Split(self.images[rows], self.labels[rows])

    def shuffled_ranks(self) -> np.ndarray:
        """Each image's place within its class, in a shuffle that is the same for every run."""
        # RandomState, unlike Generator, promises the same stream in every NumPy version.
        order = np.lexsort((np.random.RandomState(0).permutation(len(self.labels)), self.labels))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.searchsorted(self.labels[order], self.labels[order])
        return ranks

    def hold_out(self, share: float, classes: tuple[str, ...]) -> tuple["Split", "Split"]:
        """The rest, and `share` of each class."""
        counts = np.bincount(self.labels, minlength=len(classes))
        if counts.min() < 2:
            raise UserError(f"class {classes[counts.argmin()]!r} has too few images to hold one out; add more")
        held = self.shuffled_ranks() < np.maximum(1, np.round(counts * share))[self.labels]
        return self[~held], self[held]


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    test: Split
    held_out: bool = False
    """The test images are a fifth that we held out of the training images."""

    def __post_init__(self) -> None:
        for name, split in (("training", self.train), ("test", self.test)):
            counts = np.bincount(split.labels, minlength=len(self.classes))
            if counts.min() == 0:
                raise UserError(f"class {self.classes[counts.argmin()]!r} has no {name} images; add some or remove it")

    @classmethod
    def of(cls, classes: tuple[str, ...], train: Split, test: Split | None = None) -> "Dataset":
        if test:
            return cls(classes, train, test)
        return cls(classes, *train.hold_out(TEST_SHARE, classes), held_out=True)

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(json.dumps([self.classes, self.train.images.shape]).encode())
        for split in (self.train, self.test):
            digest.update(np.ascontiguousarray(split.images).data)
            digest.update(split.labels.astype("<i8").tobytes())
        return digest.hexdigest()

    def test_copies(self) -> int:
        """How many test images are exact copies of training images, whatever their labels."""
        unmatched = Counter(image.tobytes() for image in self.test.images)
        return sum(unmatched.pop(image.tobytes(), 0) for image in self.train.images)

    def require_unseen_test_images(self, origin: str) -> None:
        copies, count = self.test_copies(), len(self.test.labels)
        if copies > count / 2:
            kind, fix = (
                ("held-out", "remove the duplicates") if self.held_out else ("test", "give other images or none")
            )
            raise UserError(f"{origin}: {copies:,} of the {count:,} {kind} images are copies of training images; {fix}")

    def only(self, classes: Sequence[str]) -> "Dataset":
        """The images of these classes, labelled by their place in this list."""
        labels = np.full(len(self.classes), -1)
        labels[[self.classes.index(name) for name in classes]] = np.arange(len(classes))
        splits = (Split(split.images, labels[split.labels]) for split in (self.train, self.test))
        train, test = (split if len(classes) == len(self.classes) else split[split.labels >= 0] for split in splits)
        return Dataset(tuple(classes), train, test, self.held_out)

    def under(self, protocol: Protocol) -> "Dataset":
        """The images that a run learns from and is scored on."""
        train, test = self.train, self.test
        if protocol.split == "validation":
            train, test = train.hold_out(VALIDATION_SHARE, self.classes)
        if protocol.images_per_class:
            train, test = (split[split.shuffled_ranks() < protocol.images_per_class] for split in (train, test))
        return Dataset(self.classes, train, test, self.held_out and protocol.split == "test")


def require_within_limit(size: int, origin: object) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{origin} would take {size / 2**30:.1f} GiB once decoded, above the limit of {MAX_BYTES / 2**30:g} GiB; "
            "use fewer images or a smaller image_size"
        )


def without_spare_channels(splits: list[Split]) -> list[Split]:
    """One channel if no image has any colour, however the images were saved."""
    parts = (split.images[rows] for split in splits for rows in chunks(split.images))
    if any((part != part[:, :1]).any() for part in parts):
        return splits
    return [Split(np.ascontiguousarray(split.images[:, :1]), split.labels) for split in splits]
