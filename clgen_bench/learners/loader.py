"""Batches by indexing tensors that stay on the device."""

from collections.abc import Iterator

from torch import Tensor

from clgen_bench.data.images import ImageSet


class Loader:
    """An experience's batches in Avalanche's form: images, labels, task labels."""

    def __init__(self, data: ImageSet, batch_size: int, steps: int, seed: int) -> None:
        self.data, self.batch_size, self.steps, self.seed = data, batch_size, steps, seed

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        tasks = self.data.labels.new_zeros(self.batch_size)
        return ((images, labels, tasks) for images, labels in self.data.batches(self.batch_size, self.seed))
