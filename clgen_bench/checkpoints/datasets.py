"""Avalanche's datasets, which its buffers are made of, as tensors and back."""

import random
from typing import Any

import torch
from avalanche.benchmarks.utils import AvalancheDataset, DataAttribute
from avalanche.benchmarks.utils.flat_data import ConstantSequence
from torch import Tensor

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.data.images import ImageSet, to_bytes, to_floats

LABELS = ("targets", "targets_task_labels")
Extras = dict[str, tuple[bool, Any]]
"""For each of a dataset's attributes: whether its items carry it, and its values."""


def unpacked(dataset: AvalancheDataset) -> tuple[ImageSet, Extras] | tuple[()] | None:
    """Empty if the dataset is, and None if reading it once does not give all that it is."""
    if not len(dataset):
        return ()
    with forked_rng(0, torch.device("cpu")):
        before = torch.get_rng_state(), random.getstate()
        items = [dataset._flat_data[row] for row in range(len(dataset))]
        if not torch.equal(before[0], torch.get_rng_state()) or before[1] != random.getstate():
            return None
    if len(items[0]) != 2 or not isinstance(items[0][0], Tensor):
        return None
    images = torch.stack([image for image, _ in items]).cpu()
    if images.dim() == 4 and images.is_floating_point() and images.abs().max() <= 1:
        narrow = to_bytes(images)
        images = narrow if torch.equal(to_floats(narrow), images) else images
    extras = {name: (each.use_in_getitem, _column(each)) for name, each in dataset._data_attributes.items()}
    return ImageSet(images, torch.tensor([int(label) for _, label in items])), extras


def _column(attribute: DataAttribute) -> Any:
    values = list(attribute)
    return torch.stack(values) if isinstance(values[0], Tensor) else torch.tensor(values).tolist()


def packed(cls: type[AvalancheDataset], data: ImageSet, extras: Extras) -> AvalancheDataset:
    images = data.floats() if data.images.dtype == torch.uint8 else data.images
    attributes = [
        DataAttribute(_sequence(name, list(values)), name, carried) for name, (carried, values) in extras.items()
    ]
    return cls([list(zip(images, data.labels.tolist(), strict=True))], data_attributes=attributes)


def _sequence(name: str, values: list[Any]) -> Any:
    """Avalanche cannot join a list of task labels with the constant ones of the next experience."""
    return ConstantSequence(values[0], len(values)) if name == LABELS[1] and len(set(values)) == 1 else values
