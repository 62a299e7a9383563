"""Made-up experiences, for taking a strategy through its hooks without the real data."""

from collections.abc import Sequence

import numpy as np

from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.data.images import ImageShape
from clgen_bench.data.stream import Benchmark
from clgen_bench.learners.strategy import Strategy


def stand_in(shape: ImageShape, sizes: Sequence[int], per_class: int) -> Benchmark:
    """Experiences of the given sizes, of images that are noise about a grey level of their class."""
    classes = tuple(map(str, range(sum(sizes))))
    labels = np.arange(len(classes)).repeat(per_class)
    noise = np.random.default_rng(0).integers(64, size=(len(labels), *shape))
    split = Split((noise + (192 * labels // len(classes))[:, None, None, None]).astype(np.uint8), labels)
    starts = np.cumsum([0, *sizes])
    experiences = [classes[start : start + size] for start, size in zip(starts, sizes, strict=False)]
    return Benchmark(Dataset(classes, split, split), experiences)


def go_through_the_motions(strategy: Strategy, sizes: Sequence[int]) -> None:
    """One step on a stand-in for each experience, unseen by the evaluator."""
    plugins, strategy.plugins, strategy.step_limit = strategy.plugins, [*strategy.method_plugins, strategy.clock], 1
    for experience in stand_in(strategy.shape, sizes, strategy.rehearsal_images).train_stream:
        strategy.train(experience)
    strategy.plugins, strategy.step_limit = plugins, None
