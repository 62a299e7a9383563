"""Avalanche's template, counting steps instead of epochs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, count, islice, repeat
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

import torch
from avalanche.core import BasePlugin
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import SupervisedTemplate
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import find, is_constant, modules_in
from clgen_bench.checkpoints.randomness import derive_seed, forked_rng, seed_all
from clgen_bench.checkpoints.snapshot import architecture_of
from clgen_bench.config.settings import Settings
from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.data.stream import training_images
from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.errors import RunFailed, StrategyError
from clgen_bench.learners.cost import Cost, Meter
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.learners.loader import Loader
from clgen_bench.learners.optimisation import (
    LoggedValues,
    LossWatch,
    WeightAverage,
    decay_rates,
    replace_parameter,
    training_precision,
)
from clgen_bench.learners.stock_plugins import require_compatible
from clgen_bench.nets.chosen import unused_settings
from clgen_bench.nets.layers import ClassRows

T = TypeVar("T")
Predictor = Callable[[Tensor], Tensor]
_GPU_CHECK_STEPS = 100
_UNSEEN_SCORE = -1e4
_READ_ONLY = frozenset(
    {"shape", "settings", "seed", "device", "precision", "classes", "old_classes", "steps", "data", "replayed"}
    | {"average", "optimizers", "adams", "experience_sizes", "step_limit", "steps_over", "clock", "evaluator"}
    | {"cost_meter", "logged_values", "architecture_as_built"}
)
"""The engine's attributes that a method's hooks may read. It would replace or fail to save what they put there."""


class StepTemplate(SupervisedTemplate):
    """The engine under `Strategy`."""

    temporary: ClassVar[tuple[str, ...]]
    rehearsal_images: ClassVar[int]
    model: Any
    """The module that maps images to class scores."""
    mbatch: Any
    mb_output: Any
    loss: Tensor
    _updated: bool
    _batches: Iterator[Any]
    _in_hook = False

    def __init__(
        self,
        *,
        shape: ImageShape,
        settings: Settings,
        seed: int = 0,
        device: str | torch.device = "cpu",
        plugins: Sequence[Any] = (),
        evaluator: EvaluationPlugin | None = None,
    ) -> None:
        self.shape, self.settings, self.seed, self.device = shape, settings, seed, torch.device(device)
        self.old_classes = self.classes = 0
        self.plugins: list[Any] = []
        self.optimizer: Any = None
        given = set(vars(self))
        seed_all(derive_seed(seed, "build"))
        self._hook(self.build)
        if not isinstance(getattr(self, "model", None), nn.Module):
            raise StrategyError("build() must set self.model to the module that maps images to class scores")
        built = {name: self.__dict__.pop(name) for name in list(vars(self)) if name not in {*given, "_in_hook"}}
        super().__init__(
            model=built["model"],
            optimizer=self.optimizer,
            train_mb_size=settings.batch_size,
            eval_mb_size=250,
            device=self.device,
            plugins=[*self.plugins, *plugins],
            evaluator=evaluator or Evaluator(collect_all=False),
        )
        self.precision = training_precision(settings, self.device)
        self.steps = settings.iterations
        self.step_limit: int | None = None
        self.experience_sizes: list[int] = []
        self.batches_taken = 0
        self.adams: WeakSet[Optimizer] = WeakSet()
        self.cost_meter, self.logged_values = Meter(), LoggedValues()
        self.architecture_as_built: dict[str, str] = {}
        self._predict: Predictor | None = None
        self._inferring = self._updated = False
        self._forget_experience()
        self._engine_attributes = {*vars(self), "_engine_attributes"} - {"model", "optimizer"}
        for name in sorted(self._engine_attributes):
            if name in built or (hasattr(type(self), name) and not hasattr(StepTemplate, name)):
                raise _reserved(name)
        self.__dict__.update(built)
        self._place_modules()
        self.architecture_as_built = architecture_of(self.own_attributes())
        require_compatible(self.method_plugins)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._in_hook and name in _READ_ONLY:
            raise _reserved(name)
        super().__setattr__(name, value)

    # What `Strategy` supplies

    @abstractmethod
    def build(self) -> None: ...
    @abstractmethod
    def begin(self) -> None: ...
    @abstractmethod
    def step(self, images: Tensor, labels: Tensor) -> None: ...
    @abstractmethod
    def end(self) -> None: ...
    @abstractmethod
    def predictor(self) -> Predictor: ...
    @abstractmethod
    def training_set(self) -> ImageSet: ...
    @abstractmethod
    def count_steps(self, images: int) -> int: ...
    @abstractmethod
    def adam(self, *modules: nn.Module) -> Optimizer: ...
    @abstractmethod
    def next_batch(self) -> tuple[Tensor, Tensor]: ...
    @abstractmethod
    def inference(self) -> AbstractContextManager[None]: ...

    def _hook(self, hook: Callable[..., T], *arguments: Any) -> T:
        self._in_hook = True
        try:
            return hook(*arguments)
        finally:
            self._in_hook = False

    @property
    def iteration(self) -> int:
        """Steps done in this experience."""
        return self.clock.train_exp_iterations

    @property
    def method_plugins(self) -> list[Any]:
        return [plugin for plugin in self.plugins if plugin is not self.clock and not is_constant(plugin)]

    @method_plugins.setter
    def method_plugins(self, restored: list[Any]) -> None:
        """Those that it lacks were added by its hooks, and so come after the engine's."""
        engine, waiting = [self.clock, *filter(is_constant, self.plugins)], iter(restored)
        placed = [plugin if plugin in engine else next(waiting, None) for plugin in self.plugins]
        self.plugins[:] = [plugin for plugin in (*placed, *waiting) if plugin is not None]

    def own_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._engine_attributes}

    def modules(self) -> list[nn.Module]:
        """The method's networks and their parts, but for temporary ones and those of plugins."""
        lasting = [value for name, value in self.own_attributes().items() if name not in self.temporary]
        return modules_in(lasting, not_inside=(BasePlugin,))

    def require_finite_losses(self) -> None:
        if step := self._watch.first_bad_step():
            where = f"step {step} of experience {len(self.experience_sizes)}"
            raise RunFailed(f"a loss became NaN or infinite at {where}; a lower lr often helps")

    def arrive_at(self, sizes: Sequence[int]) -> None:
        """Count the experiences of a loaded state as done."""
        self.experience_sizes, self.classes, self.old_classes = list(sizes), sum(sizes), sum(sizes[:-1])

    def go_through(self, stand_ins: Iterable[Any]) -> None:
        """One step on each experience, which no evaluator or logger sees."""
        onlookers = [(index, plugin) for index, plugin in enumerate(self.plugins) if is_constant(plugin)]
        self.plugins[:], self.step_limit = [plugin for plugin in self.plugins if not is_constant(plugin)], 1
        for experience in stand_ins:
            self.train(experience)
        for index, plugin in onlookers:
            self.plugins.insert(index, plugin)
        self.step_limit = None
        self.logged_values.sums.clear()

    def skip_to(self, iteration: int, batches_taken: int) -> None:
        """Go on from the middle of an experience."""
        self.batches_taken, self._watch = batches_taken, LossWatch(self.device, iteration)
        self._batches = islice(self._endless_batches(), batches_taken, None)
        self._batches = chain([next(self._batches)], self._batches)  # now, while drawing random numbers does no harm

    def _autocast(self, enabled: bool) -> torch.autocast:
        # Its cache would serve the weights as they were before a step's earlier update.
        enabled = enabled and self.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def _grow(self, modules: list[nn.Module]) -> None:
        for module in modules:
            if isinstance(module, ClassRows) and module.weight.requires_grad and len(module.weight) < self.classes:
                smaller = module.weight
                module.grow(self.classes)
                holders = find(Optimizer, self.own_attributes() | {"plugins": self.method_plugins})
                replace_parameter(list(holders.values()), smaller, module.weight)

    def _place_modules(self) -> None:
        for module in modules_in(self.own_attributes(), self.method_plugins):
            module._apply(self._placed, recurse=False)

    def _placed(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, memory_format=torch.channels_last if tensor.dim() == 4 else torch.preserve_format)

    def _endless_batches(self) -> Iterator[Any]:
        batches = chain.from_iterable(repeat(self.dataloader))  # a plugin's own loader must not change the budget
        if isinstance(self.dataloader, Loader):
            return batches
        return _with_own_random_numbers(batches, derive_seed(self.seed, "batches", len(self.experience_sizes)))

    def _forget_experience(self) -> None:
        self.data = ImageSet.empty()
        """This experience's real training images."""
        self.replayed = ImageSet.empty()
        """What plugins have added to them."""
        self.optimizers: list[Optimizer] = []
        self.average = WeightAverage([], self.settings)
        self._watch = LossWatch(self.device)
        self._batches = iter(())
        self._given_dataset = None
        self.steps_over = False

    # Overrides of Avalanche's

    def train(self, *arguments: Any, **kwargs: Any) -> dict[str, Any]:
        with exact_arithmetic(self.device), self.cost_meter.counting_updates():
            return super().train(*arguments, **kwargs)

    def _before_training_exp(self, **kwargs: Any) -> None:
        require_compatible(self.method_plugins)
        self.cost_meter.restart(Cost())
        self._stop_training = False  # Avalanche lets it leak into later experiences
        seed_all(derive_seed(self.seed, "experience", len(self.experience_sizes)))
        self.data = training_images(self.experience).to(self.device)
        labels = self.data.labels.unique().tolist()
        if labels != list(range(self.classes, self.classes + len(labels))):
            raise StrategyError(f"labels must count from 0 as classes arrive, but after {self.classes} came {labels}")
        self.old_classes, self.classes = self.classes, self.classes + len(labels)
        self.experience_sizes.append(len(labels))
        super()._before_training_exp(**kwargs)
        self.average = WeightAverage(self.optimizers, self.settings, modules_in(self.own_attributes()))
        self._batches, self.batches_taken = self._endless_batches(), 0

    def train_dataset_adaptation(self, **kwargs: Any) -> None:
        super().train_dataset_adaptation(**kwargs)
        self._given_dataset = self.adapted_dataset

    def make_train_dataloader(self, **kwargs: Any) -> None:
        data = self._hook(self.training_set)
        self.steps = self.step_limit or self._hook(self.count_steps, len(data))
        seed = derive_seed(self.seed, "batches", len(self.experience_sizes))
        self.dataloader = Loader(data, self.train_mb_size, self.steps, seed)

    def check_model_and_optimizer(self, **kwargs: Any) -> None:
        # The stock version puts every new weight into the one optimiser, a generator's too.
        self._grow(self.modules())
        with self.cost_meter.counting_flops(of_a_step=False):
            self._hook(self.begin)
        self._grow(self.modules())  # those that begin() made
        self._place_modules()
        if not self.optimizer and any(weight.requires_grad for weight in self.model.parameters()):
            self.optimizer = self.adam(self.model)

    def model_adaptation(self, model: nn.Module | None = None) -> nn.Module:
        return model or self.model  # the stock version grows heads when it evaluates on later classes

    def training_epoch(self, **kwargs: Any) -> None:
        with self.cost_meter.counting_gradients(self.model):
            while self.iteration < self.steps and not self._stop_training:
                self._take_step(**kwargs)
        self.require_finite_losses()

    def _take_step(self, **kwargs: Any) -> None:
        decay_rates(self.optimizers, self.iteration, self.steps, self.settings.decay)
        self.next_batch()
        with self.cost_meter.sampling(self.iteration, self.steps):
            self._before_training_iteration(**kwargs)
            self.loss, self._updated = self._make_empty_loss(), False
            self._before_forward(**kwargs)
            taken = ImageSet.taken
            with self._autocast(True):
                self._hook(self.step, self.mb_x, self.mb_y)
        self.cost_meter.cost.images += ImageSet.taken - taken
        self.cost_meter.cost.steps += 1
        self.average.update(self.iteration)
        self._watch.end_step()
        if self.device.type == "cpu" or self.iteration % _GPU_CHECK_STEPS == 0:
            self.require_finite_losses()
        self._after_training_iteration(**kwargs)

    def _after_training_epoch(self, **kwargs: Any) -> None:
        if not self.steps_over:  # a resumed run must not tell the plugins twice
            super()._after_training_epoch(**kwargs)

    def _after_training_exp(self, **kwargs: Any) -> None:
        held = self.own_attributes() | {"plugins": self.method_plugins}
        exemplars = sum(map(len, find(ImageSet, held).values()))
        modules = modules_in(held)
        self.cost_meter.size_up(modules, self.model, exemplars, self.classes)
        self.cost_meter.cost.unused_settings = unused_settings(self.settings, modules, self.model)
        self.average.swap()  # from here on the averaged weights are the weights
        self.average = WeightAverage([], self.settings)
        with self.cost_meter.counting_flops(of_a_step=False):
            self._hook(self.end)
        super()._after_training_exp(**kwargs)
        for name, value in self.own_attributes().items():
            if name in self.temporary or any(value is optimizer for optimizer in self.optimizers):
                setattr(self, name, None)
        for module in self.modules():
            module.zero_grad()
        self._forget_experience()

    def eval(self, exp_list: Any, **kwargs: Any) -> dict[str, Any]:
        batch = self.mbatch, self.mb_output, self.loss  # the stock version clears them
        self.evaluator.reset_last_metrics()  # and returns those of earlier calls
        with forked_rng(self.seed, self.device), self.inference():
            self._predict = self.predictor()
            results = super().eval(exp_list, **kwargs)
        (self.mbatch, self.mb_output, self.loss), self._predict = batch, None
        return results

    def forward(self) -> Tensor:
        if self._predict is None:
            return self.model(self.mb_x)
        scores = self._predict(self.mb_x)
        return F.pad(scores, (0, max(0, int(self.mb_y.max()) + 1 - scores.shape[1])), value=_UNSEEN_SCORE)


def _reserved(name: str) -> StrategyError:
    return StrategyError(f"self.{name} belongs to clgen-bench, and a strategy cannot set it; give yours another name")


def _with_own_random_numbers(batches: Iterator[Any], seed: int) -> Iterator[Any]:
    """So that a resumed run can skip to the very batch at which it stopped."""
    for number in count():
        with forked_rng(derive_seed(seed, number), torch.device("cpu")):
            batch = next(batches)
        yield batch
