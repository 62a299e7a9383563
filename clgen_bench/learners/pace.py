"""Holds a plain Avalanche strategy to the budget and the recipe that ours get."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from clgen_bench.checkpoints.graph import Observer, attributes, modules_in
from clgen_bench.config.settings import Settings
from clgen_bench.data.images import noisy
from clgen_bench.errors import RunFailed
from clgen_bench.learners.augmentation import moved
from clgen_bench.learners.cost import Cost, Meter
from clgen_bench.learners.optimisation import LoggedValues, LossWatch, WeightAverage, decay_rates
from clgen_bench.nets.fixed import Features

_CHECK_STEPS = 100


class Pace(Observer):
    """The first plugin: the budget's steps as one epoch, falling rates, averaged weights and augmentation.

    With `one_pass`, no image is taken twice.
    """

    def __init__(self, settings: Settings | None = None, one_pass: bool = False) -> None:
        super().__init__()
        self.settings, self.one_pass = settings or Settings(), one_pass
        self._low_precision, self._step = False, ExitStack()
        self.meter, self.logged = Meter(), LoggedValues()
        self._average, self._averaging, self._epoch = WeightAverage([], self.settings), False, ExitStack()

    @contextmanager
    def metering(self, precision: str) -> Iterator[None]:
        self._low_precision = precision == "bfloat16"
        self.meter.restart(Cost())
        with self.meter.counting_updates(), self._epoch, self._step:
            yield

    @contextmanager
    def averaged(self) -> Iterator[None]:
        nested, self._averaging = self._averaging, True
        try:
            with ExitStack() if nested else self._average.in_place():
                yield
        finally:
            self._averaging = nested

    def before_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        """Only now have the other plugins chosen the loader and the model."""
        steps = self.settings.iterations
        if not (self.one_pass and len(strategy.dataloader) <= steps):
            strategy.dataloader = _Steps(strategy.dataloader, steps)
        self._optimizers = [strategy.optimizer] if strategy.optimizer else []
        self._rates = [(group, group["lr"]) for optimizer in self._optimizers for group in optimizer.param_groups]
        self._average = WeightAverage(self._optimizers, self.settings, strategy.model.modules())
        self._watch = LossWatch(strategy.device)
        for module in strategy.model.modules():
            if isinstance(module, Features):
                module.low_precision = self._low_precision
        self._epoch.enter_context(self.meter.counting_gradients(strategy.model))

    def before_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        step = strategy.clock.train_epoch_iterations
        self._step.enter_context(self.meter.sampling(step, len(strategy.dataloader)))
        decay_rates(self._optimizers, step, len(strategy.dataloader), self.settings.decay)

    def before_forward(self, strategy: Any, **kwargs: Any) -> None:
        strategy.mbatch[0] = noisy(moved(strategy.mb_x, self.settings), self.settings.noise).contiguous()

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        step = strategy.clock.train_epoch_iterations
        self._step.close()
        self.meter.cost.steps += 1
        self.meter.cost.images += len(strategy.mb_x)
        self.logged.add("loss", strategy.loss)
        self._average.update(step)
        self._watch.see(strategy.loss)
        self._watch.end_step()
        if strategy.device.type == "cpu" or step % _CHECK_STEPS == 0:
            self._require_finite_losses(strategy)

    def after_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        self._require_finite_losses(strategy)
        self._epoch.close()
        self._average.swap()  # from here on the averaged weights are the weights
        self._average = WeightAverage([], self.settings)
        for group, rate in self._rates:
            group["lr"] = rate
        for optimizer in self._optimizers:
            optimizer.state.clear()  # as ours start each experience with a new Adam
        self.meter.size_up(modules_in(attributes(strategy)), strategy.model, exemplars=0, classes=0)

    def _require_finite_losses(self, strategy: Any) -> None:
        if step := self._watch.first_bad_step():
            where = f"step {step} of experience {strategy.clock.train_exp_counter + 1}"
            raise RunFailed(f"a loss became NaN or infinite at {where}; a lower lr often helps")


class _Steps:
    """So many batches of a loader, over as many passes as that takes, and without a pass's short last one."""

    def __init__(self, loader: Iterable[Any], steps: int) -> None:
        self.loader, self.steps = loader, steps

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Any]:
        return islice(self._endless(), self.steps)

    def _endless(self) -> Iterator[Any]:
        while True:
            batches = iter(self.loader)
            if (batch := next(batches, None)) is None:
                raise RunFailed("the strategy's loader has no batches")
            full = len(batch[0])
            for following in batches:
                yield batch
                batch = following
            if len(batch[0]) >= full:
                yield batch
