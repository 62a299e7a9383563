"""Some rows of some arrays, which are copied only when they are read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clgen_bench.data.scratch import allocate, chunks


@dataclass(frozen=True, eq=False)
class Selection:
    """Indexing gives a smaller selection, and `np.asarray` a copy of the rows."""

    arrays: tuple[np.ndarray, ...]
    starts: np.ndarray
    """The first row of each array if they were laid end to end, and then the total."""
    rows: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray | Selection) -> Selection:
        if isinstance(images, Selection):
            return images
        return cls((images,), np.array([0, len(images)]), np.arange(len(images)))

    @classmethod
    def join(cls, parts: Sequence[Selection]) -> Selection:
        arrays = tuple(array for part in parts for array in part.arrays)
        if len(shapes := {array.shape[1:] for array in arrays}) > 1:
            raise ValueError(f"cannot join images of the shapes {sorted(shapes)}")
        offsets = np.cumsum([0, *(part.starts[-1] for part in parts[:-1])])
        rows = np.concatenate([part.rows + offset for part, offset in zip(parts, offsets, strict=True)])
        return cls(arrays, np.cumsum([0, *map(len, arrays)]), rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.rows.shape, *self.arrays[0].shape[1:]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.arrays[0].itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Selection:
        return Selection(self.arrays, self.starts, self.rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self.rows.ndim:  # one image, as Avalanche's loaders ask for
            owner = self.starts.searchsorted(self.rows, "right") - 1
            return np.array(self.arrays[owner][self.rows - self.starts[owner]], order="C")
        result = allocate(self.shape, self.arrays[0].dtype)
        for chunk in chunks(self):
            rows = self.rows[chunk]
            owners = self.starts.searchsorted(rows, "right") - 1
            for owner in set(owners.tolist()):
                own = owners == owner
                result[chunk][own] = self.arrays[owner][rows[own] - self.starts[owner]]
        return result


def in_chunks(images: np.ndarray | Selection) -> Iterator[np.ndarray]:
    """All the rows, as small contiguous arrays."""
    return (np.ascontiguousarray(images[rows]) for rows in chunks(images))
