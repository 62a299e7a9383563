"""A finished run's model, to predict and draw with."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.data.images import ImageSet, to_bytes, to_floats
from clgen_bench.errors import UserError, unknown
from clgen_bench.learners.inference import draw_classes
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.store.folder import RunFolder

_SEARCH_ROUNDS = 100
_FEWEST_IN_A_ROUND = 25


class TrainedModel:
    """A strategy as it stood at the end of one experience."""

    def __init__(self, run: FinishedRun, experience: int | None = None) -> None:
        experience = len(run.sizes) if experience is None else experience
        self._run, self._learner = run, run.learner_after(experience)
        self.classes: list[str] = run.classes[: sum(run.sizes[:experience])]
        """The name of each label."""
        self.shape = run.shape

    def scores(self, images: Any) -> Tensor:
        """A row of class scores for each image. Images are uint8, or floats in [-1, 1]."""
        pixels = self._as_bytes(images).to(self._learner.device)
        if not len(pixels):
            return torch.empty(0, len(self.classes))
        with forked_rng(0, self._learner.device):
            labels = torch.zeros(len(pixels), dtype=torch.int64, device=pixels.device)
            return self._learner.score_classes(ImageSet(pixels, labels), len(self.classes)).cpu()

    def predict(self, images: Any) -> Tensor:
        """The label of each image: its class's place in `classes`."""
        return self.scores(images).argmax(1)

    def sample(self, labels: Iterable[int | str] | int | str, seed: int | None = None) -> Tensor:
        """An image in [-1, 1] for each label or class name. Without a `seed`, torch's global one decides."""
        return to_floats(self.sample_bytes(labels, seed)).contiguous()

    def sample_bytes(self, labels: Iterable[int | str] | int | str, seed: int | None = None) -> Tensor:
        self._run.require_generator()
        several = [labels] if isinstance(labels, int | str) else labels
        wanted = torch.tensor(list(map(self.label, several)), dtype=torch.int64, device=self._learner.device)
        with forked_rng(int(torch.randint(2**32, ())) if seed is None else seed % 2**32, wanted.device):
            if self._learner.drawing_kind() == "conditional":
                return self._learner.draw_bytes(wanted, self.shape).cpu()
            return self._search(wanted).cpu()

    def sample_any(self, count: int, seed: int) -> ImageSet:
        """uint8 images of all classes in turn, or from an unconditional generator whatever it draws."""
        self._run.require_generator()
        labels = torch.arange(count, device=self._learner.device) * len(self.classes) // count
        with forked_rng(seed % 2**32, labels.device):
            images = self._learner.draw_bytes(labels, self.shape).cpu()
        return ImageSet(images, labels.cpu() if self._learner.drawing_kind() == "conditional" else self.predict(images))

    def label(self, given: Any) -> int:
        if isinstance(given, str):
            if given not in self.classes:
                raise unknown("class", given, self.classes)
            return self.classes.index(given)
        if given != int(given) or not 0 <= given < len(self.classes):
            raise UserError(f"unknown label {given}; this model's labels run from 0 to {len(self.classes) - 1}")
        return int(given)

    def _search(self, wanted: Tensor) -> Tensor:
        """An unconditional generator draws until its own classifier has found enough of each class."""
        images = torch.empty(len(wanted), *self.shape, dtype=torch.uint8, device=wanted.device)
        missing = torch.ones_like(wanted, dtype=torch.bool)
        for _ in range(_SEARCH_ROUNDS):
            if not missing.any():
                return images
            per_class = max(_FEWEST_IN_A_ROUND, int(wanted.bincount().max()))
            drawn = draw_classes(self._learner, len(self.classes), per_class, self.shape)
            for label in wanted[missing].unique().tolist():
                found = drawn.of_class(label).images
                rows = (missing & (wanted == label)).nonzero()[: len(found), 0]
                images[rows], missing[rows] = found[: len(rows)], False
        if not missing.any():
            return images
        name = self.classes[int(wanted[missing][0])]
        raise UserError(
            f"this generator cannot choose its class, and drew too few images of {name!r}; ask for any class"
        )

    def _as_bytes(self, images: Any) -> Tensor:
        pixels = images if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
        channels, height, width = self.shape
        if channels == 1 and pixels.shape[1:] == (height, width):
            pixels = pixels[:, None]
        elif pixels.shape[1:] == (height, width, channels):
            pixels = pixels.permute(0, 3, 1, 2)
        if pixels.shape[1:] != self.shape:
            raise UserError(f"images must have shape (count, {channels}, {height}, {width}), not {tuple(pixels.shape)}")
        return pixels if pixels.dtype == torch.uint8 else to_bytes(pixels.detach())


def load_run(
    folder: str | Path | RunFolder,
    strategy: str | type | None = None,
    experience: int | None = None,
    *,
    backbone: str | type | None = None,
    generator: str | type | None = None,
    device: str = "auto",
) -> TrainedModel:
    """A finished run's model after an experience, by default the last. Code that is not installed is given again."""
    with forked_rng(derive_seed("load"), torch.device("cpu")):  # building a strategy seeds the global generators
        return TrainedModel(FinishedRun(folder, strategy, device, backbone, generator), experience)
