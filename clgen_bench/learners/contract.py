"""All that the runner, the evaluator and our plugins know of something that learns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

from clgen_bench.checkpoints.graph import Observer
from clgen_bench.checkpoints.snapshot import Snapshot
from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.learners.cost import Cost

Drawing = Literal["conditional", "unconditional"] | None


@dataclass
class Midway:
    """Where an experience stands. Its training set is not in it: that is drawn again."""

    snapshot: Snapshot
    random: dict[str, Any]
    batches_taken: int
    stopped: bool
    steps_over: bool
    """The plugins have already been told that the epoch is over."""


class Learner(Protocol):
    """`Strategy` is one, and `AvalancheLearner` makes one of any other Avalanche strategy."""

    seed: int
    device: torch.device
    precision: str

    def as_strategy(self) -> Any:
        """The Avalanche strategy that it is or stands for."""

    def train_observed(self, experience: Any, observer: Observer) -> None:
        """Train on an experience. The observer gets Avalanche's hooks after all other plugins."""

    def arriving_labels(self) -> Sequence[int]:
        """Those of the experience that has begun."""

    def planned_steps(self) -> int:
        """Of the experience that has begun."""

    def when_settled(self, action: Callable[[], None]) -> None:
        """Called from `after_training_exp`: do this once the learner has finished with the experience."""

    def score_classes(self, data: ImageSet, classes: int) -> Tensor:
        """The scores of the first `classes` classes for each image."""

    def drawing_kind(self) -> Drawing: ...

    def draw_bytes(self, labels: Tensor, shape: ImageShape) -> Tensor:
        """A uint8 image for each label. An unconditional generator heeds only their number."""

    def freezes_old_classes(self) -> bool:
        """Whether it says that it draws a class alike in all experiences after that class's own."""

    def inference(self) -> AbstractContextManager[None]:
        """The networks as they predict and draw. The two methods above enter it themselves."""

    def export_state(self) -> Snapshot:
        """All that it takes past an experience's end."""

    def count_state(self, source: Any = None) -> int:
        """The bytes of that, and of a generator that stands apart from it."""

    def import_state(self, snapshot: Snapshot, sizes: Sequence[int]) -> None:
        """Go forward to the end of the experiences that have `sizes` classes."""

    def export_midway(self, steps_over: bool = False) -> Midway | None:
        """None if it can resume only between experiences."""

    def import_midway(self, midway: Midway) -> None:
        """Called once the experience has begun again."""

    def report_cost(self) -> Cost:
        """Of the last experience."""

    def departure(self) -> str | None:
        """How it says that it leaves the budget."""

    def report_logged(self) -> dict[str, float]:
        """The mean of each loss and logged value since the last call."""


class Host(Learner, Protocol):
    """What our plugins need besides."""

    def real_images(self) -> ImageSet:
        """The current experience's training images."""

    def add_to_training(self, extra: ImageSet) -> None:
        """Called from `after_train_dataset_adaptation`, before the loader is made."""

    def modules(self) -> list[nn.Module]:
        """The networks that it trains, and their parts."""
