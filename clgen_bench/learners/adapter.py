"""Any Avalanche strategy as a `Learner`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from avalanche.models import MultiTaskModule
from torch import Tensor, nn

from clgen_bench.checkpoints.capture import capture
from clgen_bench.checkpoints.graph import Observer, attributes, evaluating, find, is_constant, modules_in
from clgen_bench.checkpoints.names import code_of
from clgen_bench.checkpoints.randomness import derive_seed, seed_all
from clgen_bench.checkpoints.restore import restore
from clgen_bench.checkpoints.snapshot import Snapshot, architecture_of, require_same_architecture
from clgen_bench.data.images import ImageSet, ImageShape, to_floats
from clgen_bench.data.stream import as_avalanche, training_images
from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.errors import StrategyError
from clgen_bench.learners.contract import Drawing, Host, Midway
from clgen_bench.learners.cost import Cost
from clgen_bench.learners.inference import checked_images, checked_scores, chunk_size, drawing_kind
from clgen_bench.learners.optimisation import training_precision
from clgen_bench.learners.pace import Pace
from clgen_bench.learners.strategy import Strategy


def learner_of(strategy: Any) -> Host:
    """For a plugin, which Avalanche hands the bare strategy."""
    if isinstance(strategy, Strategy):
        return strategy
    adapter = getattr(strategy._after_training_exp, "__self__", None)
    return adapter if isinstance(adapter, AvalancheLearner) else AvalancheLearner(strategy)


class AvalancheLearner:
    """`source` draws for it, if the strategy does not. `pace` holds it to a budget, if it is part of a run."""

    def __init__(self, strategy: Any, seed: int = 0, source: Any = None, pace: Pace | None = None) -> None:
        if any(isinstance(module, MultiTaskModule) for module in strategy.model.modules()):
            raise StrategyError(
                "this model has a head for each task, and so must be told an image's task; "
                "our scores are of one head over all the classes seen"
            )
        self.strategy, self.seed, self.device, self.pace = strategy, seed, strategy.device, pace or Pace()
        self.precision = training_precision(pace.settings, self.device) if pace else "float32"
        self.source = strategy if source is None else source
        self._architecture = architecture_of(attributes(strategy))
        self._waiting: list[Callable[[], None]] = []
        # Some, such as SCR, go on learning after they have told their plugins that the experience is over.
        self._end_experience, strategy._after_training_exp = strategy._after_training_exp, self._after_training_exp

    def _after_training_exp(self, **kwargs: Any) -> None:
        self._end_experience(**kwargs)
        while self._waiting:
            self._waiting.pop(0)()

    def as_strategy(self) -> Any:
        return self.strategy

    def train_observed(self, experience: Any, observer: Observer) -> None:
        seed_all(derive_seed(self.seed, "experience", experience.current_experience))
        self.strategy.plugins.append(observer)
        try:
            with exact_arithmetic(self.device), self.pace.metering(self.precision):
                self.strategy.train(experience)
        finally:
            self.strategy.plugins.remove(observer)

    def arriving_labels(self) -> Sequence[int]:
        together = getattr(self.strategy, "_experiences", None)  # JointTraining's
        return list({int(label) for each in together or [self.strategy.experience] for label in each.dataset.targets})

    def planned_steps(self) -> int:
        return len(self.strategy.dataloader) * self.strategy.train_epochs

    def when_settled(self, action: Callable[[], None]) -> None:
        self._waiting.append(action)

    def score_classes(self, data: ImageSet, classes: int) -> Tensor:
        """By its own `eval`, since many predict in `forward` or in a plugin. It is not told the labels."""
        strategy, collector, chunk = self.strategy, _Collector(), chunk_size(data.shape)
        unlabelled = data.relabelled(torch.zeros_like(data.labels))
        batches = (
            [to_floats(images).contiguous(), labels, labels]
            for images, labels in zip(data.split(chunk), unlabelled.labels.split(chunk), strict=True)
        )
        plugins = [plugin for plugin in strategy.plugins if not is_constant(plugin) and plugin is not strategy.clock]
        during = {
            "plugins": [*plugins, collector],
            "make_eval_dataloader": lambda **_: setattr(strategy, "dataloader", batches),
            "criterion": lambda: torch.zeros((), device=self.device),
            **{name: getattr(strategy, name) for name in ("mbatch", "mb_output", "loss")},  # eval clears them
        }
        with ExitStack() as stack:
            for name, value in during.items():
                stack.enter_context(patch.object(strategy, name, value))
            stack.enter_context(self.inference())
            strategy.eval(_all_classes(unlabelled, classes, strategy.clock.train_exp_counter))
        return checked_scores(torch.cat(collector.scores), len(data), classes)

    def drawing_kind(self) -> Drawing:
        return drawing_kind(self.source)

    def draw_bytes(self, labels: Tensor, shape: ImageShape) -> Tensor:
        with self.inference():
            return checked_images(self.source, labels, shape)

    @contextmanager
    def inference(self) -> Iterator[None]:
        modules = modules_in(self.strategy.model, *self._drawing_parts())
        with self.pace.averaged(), evaluating(modules), exact_arithmetic(self.device):
            yield

    def _drawing_parts(self) -> list[Any]:
        return list(attributes(self.source).values()) if self.drawing_kind() else []

    def export_state(self) -> Snapshot:
        snapshot = capture({"strategy": self.strategy})
        snapshot.architecture = self._architecture
        return snapshot

    def count_state(self, source: Any = None) -> int:
        # As for our own strategies, the state of the optimiser that trains the model is not counted.
        given = {"optimizer": self.strategy.optimizer}
        return capture({"strategy": self.strategy, "source": source}, given, strict=False).size

    def import_state(self, snapshot: Snapshot, sizes: Sequence[int]) -> None:
        require_same_architecture(snapshot, self._architecture)
        restore(snapshot, {"strategy": self.strategy}, self.device, code=code_of(type(self.strategy)))
        self.strategy.model.to(self.device)

    def export_midway(self, steps_over: bool = False) -> Midway | None:
        return None

    def import_midway(self, midway: Midway) -> None:
        raise StrategyError("an Avalanche strategy resumes only between experiences")

    def report_cost(self) -> Cost:
        return self.pace.meter.read()

    def freezes_old_classes(self) -> bool:
        return False

    def departure(self) -> str | None:
        trunk = "a pretrained" if self.pace.settings.pretrained else "an untrained"
        return f"one pass over the data, on {trunk} trunk" if self.pace.one_pass else None

    def report_logged(self) -> dict[str, float]:
        return self.pace.logged.means()

    def real_images(self) -> ImageSet:
        return training_images(self.strategy.experience).to(self.device)

    def add_to_training(self, extra: ImageSet) -> None:
        if len(extra):
            self.strategy.adapted_dataset = self.strategy.adapted_dataset.concat(as_avalanche(extra))

    def modules(self) -> list[nn.Module]:
        return list(find(nn.Module, {"model": self.strategy.model}).values())


class _Collector(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.scores: list[Tensor] = []

    def after_eval_iteration(self, strategy: Any, **kwargs: Any) -> None:
        checked_scores(strategy.mb_output, len(strategy.mb_x), classes=0)
        self.scores.append(strategy.mb_output)


def _all_classes(data: ImageSet, classes: int, number: int) -> SimpleNamespace:
    """As much of an experience as `eval` and Avalanche's growing heads ask for."""
    seen = list(range(classes))
    return SimpleNamespace(
        dataset=as_avalanche(data),
        classes_in_this_experience=seen,
        classes_seen_so_far=seen,
        task_labels=[0],
        task_label=0,
        current_experience=number,
    )
