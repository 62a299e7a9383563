"""A whole dataset as bytes, and the ways of splitting it, none of which copies an image."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clgen_bench.config.protocol import Protocol
from clgen_bench.data.scratch import copied
from clgen_bench.data.selection import Selection, in_chunks
from clgen_bench.errors import UserError

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    images: np.ndarray | Selection
    """uint8, (count, channels, height, width)"""
    labels: np.ndarray
    """int64 indices into the class list"""

    def __getitem__(self, rows: np.ndarray) -> "Split":
        return Split(Selection.of(self.images)[rows], self.labels[rows])

    def shuffled_ranks(self) -> np.ndarray:
        """Each image's place within its class, in a shuffle that is the same for every run."""
        # RandomState, unlike Generator, promises the same stream in every NumPy version.
        order = np.lexsort((np.random.RandomState(0).permutation(len(self.labels)), self.labels))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.searchsorted(self.labels[order], self.labels[order])
        return ranks

    def in_content_order(self) -> "Split":
        return self[np.lexsort((self.labels, np.array(list(_fingerprints(self)))))]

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

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(json.dumps([self.classes, self.train.images.shape]).encode())
        for split in (self.train, self.test):
            for part in in_chunks(split.images):
                digest.update(part.data)
            digest.update(split.labels.astype("<i8").tobytes())
        return digest.hexdigest()

    def in_content_order(self) -> "Dataset":
        """The same for all copies of these images, whatever their files' names and order."""
        return Dataset(self.classes, self.train.in_content_order(), self.test.in_content_order(), self.held_out)

    def test_copies(self) -> int:
        """How many test images are exact copies of training images, whatever their labels."""
        unmatched = Counter(_fingerprints(self.test))
        return sum(unmatched.pop(fingerprint, 0) for fingerprint in _fingerprints(self.train))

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


def without_spare_channels(splits: list[np.ndarray]) -> list[np.ndarray]:
    """One channel if no image has any colour, however the images were saved."""
    parts = (part for images in splits if images.shape[1] > 1 for part in in_chunks(images))
    if any((part != part[:, :1]).any() for part in parts):
        return splits
    return [copied(images[:, :1]) if images.shape[1] > 1 else images for images in splits]


def _fingerprints(split: Split) -> Iterator[bytes]:
    return (hashlib.sha256(image).digest() for part in in_chunks(split.images) for image in part)
