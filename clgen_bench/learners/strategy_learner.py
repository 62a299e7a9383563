"""How a `Strategy` keeps the learners' contract."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from clgen_bench.checkpoints.graph import Observer
from clgen_bench.checkpoints.snapshot import Snapshot
from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.errors import RunFailed, StrategyError
from clgen_bench.learners import persistence
from clgen_bench.learners.contract import Drawing, Midway
from clgen_bench.learners.cost import Cost
from clgen_bench.learners.inference import apply, checked_images, checked_scores, drawing_kind
from clgen_bench.learners.template import StepTemplate


class StrategyLearner(StepTemplate):
    """`Learner` and `Host` say what each method does."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if taken := {name for name in vars(cls) if not name.startswith("_")} & vars(StrategyLearner).keys():
            raise StrategyError(
                f"{cls.__name__}.{min(taken)} would replace a part of clgen-bench; give it another name"
            )
        super().__init_subclass__(**kwargs)

    def as_strategy(self) -> Any:
        return self

    def train_observed(self, experience: Any, observer: Observer) -> None:
        self.plugins.append(observer)
        try:
            self.train(experience)
        finally:
            self.plugins.remove(observer)

    def arriving_labels(self) -> Sequence[int]:
        return range(self.old_classes, self.classes)

    def planned_steps(self) -> int:
        return self.steps

    def when_settled(self, action: Callable[[], None]) -> None:
        action()

    def score_classes(self, data: ImageSet, classes: int) -> Tensor:
        with self.inference():
            predict = self.predictor()
            return apply(lambda images: checked_scores(predict(images.to(self.device)), len(images), classes), data)

    def drawing_kind(self) -> Drawing:
        return drawing_kind(self)

    def draw_bytes(self, labels: Tensor, shape: ImageShape) -> Tensor:
        with self.inference():
            return checked_images(self, labels, shape)

    def export_state(self) -> Snapshot:
        return persistence.carried_state(self)

    def count_state(self, source: Any = None) -> int:
        return persistence.carried_state(self, source).size

    def import_state(self, snapshot: Snapshot, sizes: Sequence[int]) -> None:
        persistence.load_carried(self, snapshot, sizes)

    def export_midway(self, steps_over: bool = False) -> Midway:
        self.require_finite_losses()
        if not all(weight.isfinite().all() for module in self.modules() for weight in module.parameters(recurse=False)):
            where = f"step {self.iteration} of experience {len(self.experience_sizes)}"
            raise RunFailed(f"a weight became NaN or infinite at {where}; a lower lr often helps")
        return persistence.midway_state(self, steps_over)

    def import_midway(self, midway: Midway) -> None:
        persistence.load_midway(self, midway)

    def report_cost(self) -> Cost:
        return self.cost_meter.read()

    def report_logged(self) -> dict[str, float]:
        return self.logged_values.means()

    def real_images(self) -> ImageSet:
        return self.data

    def add_to_training(self, extra: ImageSet) -> None:
        self.replayed += extra
