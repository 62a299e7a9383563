"""Made-up experiences, for `check`, and as the last way to rebuild what a saved state cannot describe."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np

from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.data.images import ImageShape
from clgen_bench.data.stream import Benchmark


def stand_in(shape: ImageShape, sizes: Sequence[int], per_class: int) -> Benchmark:
    """Experiences of the given sizes, of images that are noise about a grey level of their class."""
    classes = tuple(map(str, range(sum(sizes))))
    labels = np.arange(len(classes)).repeat(per_class)
    noise = np.random.default_rng(0).integers(64, size=(len(labels), *shape))
    split = Split((noise + (192 * labels // len(classes))[:, None, None, None]).astype(np.uint8), labels)
    starts = np.cumsum([0, *sizes])
    experiences = [classes[start : start + size] for start, size in zip(starts, sizes, strict=False)]
    return Benchmark(Dataset(classes, split, split), experiences)


@contextmanager
def silence() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
