"""What our plugins need from a strategy, whether it is ours or plain Avalanche."""

from typing import Any

from clgen_bench.data.images import ImageSet
from clgen_bench.data.stream import as_avalanche, training_images
from clgen_bench.learners.strategy import Strategy


def real_images(strategy: Any) -> ImageSet:
    """The current experience's training images."""
    if isinstance(strategy, Strategy):
        return strategy.data
    return training_images(strategy.experience).to(strategy.device)


def add_to_training(strategy: Any, extra: ImageSet) -> None:
    """Call it from `after_train_dataset_adaptation`, before the loader is made."""
    if isinstance(strategy, Strategy):
        strategy.replayed += extra
    elif len(extra):
        strategy.adapted_dataset = strategy.adapted_dataset.concat(as_avalanche(extra))
