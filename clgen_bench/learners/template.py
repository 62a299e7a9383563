"""Avalanche's template, counting steps instead of epochs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

import torch
from avalanche.core import BasePlugin
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import SupervisedTemplate
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import find, modules_in
from clgen_bench.checkpoints.randomness import derive_seed, forked_rng, seed_all
from clgen_bench.config import settings as config
from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.data.stream import training_images
from clgen_bench.errors import RunFailed, StrategyError
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.learners.loader import Loader
from clgen_bench.learners.optimisation import LossWatch, WeightAverage, decay_rates, has_bfloat16, replace_parameter
from clgen_bench.nets.layers import ClassRows

Predictor = Callable[[Tensor], Tensor]
_GPU_CHECK_STEPS = 100
_UNSEEN_SCORE = -1e4


class StepTemplate(SupervisedTemplate):
    """The engine under `Strategy`, which supplies the hooks that it calls: `build`, `begin`, `step` and the rest."""

    model: Any
    """The module that maps images to class scores."""
    mbatch: Any
    mb_output: Any
    loss: Tensor
    _updated: bool
    _batches: Iterator[Any]

    def __init__(
        self,
        *,
        shape: ImageShape,
        settings: config.Settings,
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
        self.build()
        if not isinstance(getattr(self, "model", None), nn.Module):
            raise StrategyError("build() must set self.model to the module that maps images to class scores")
        built = set(vars(self)) - given
        self.method_plugins = [*self.plugins, *plugins]
        super().__init__(
            model=self.model,
            optimizer=self.optimizer,
            train_mb_size=settings.batch_size,
            eval_mb_size=250,
            device=self.device,
            plugins=self.method_plugins,
            evaluator=evaluator or Evaluator(collect_all=False),
        )
        automatic = "bfloat16" if has_bfloat16(self.device) else "float32"
        self.precision = automatic if settings.precision == "auto" else settings.precision
        self.steps = settings.iterations
        self.step_limit: int | None = None
        self.experience_sizes: list[int] = []
        self.batches_taken = 0
        self._predict: Predictor | None = None
        self._inferring = self._updated = False
        self._forget_experience()
        self._engine_attributes = {*vars(self), "_engine_attributes"} - built - {"optimizer"}
        self._place_modules()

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
        return chain.from_iterable(repeat(self.dataloader))  # a plugin's own loader must not change the budget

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

    def _before_training_exp(self, **kwargs: Any) -> None:
        self._stop_training = False  # Avalanche lets it leak into later experiences
        seed_all(derive_seed(self.seed, "experience", len(self.experience_sizes)))
        self.data = training_images(self.experience).to(self.device)
        labels = self.data.labels.unique().tolist()
        if labels != list(range(self.classes, self.classes + len(labels))):
            raise StrategyError(f"labels must count from 0 as classes arrive, but after {self.classes} came {labels}")
        self.old_classes, self.classes = self.classes, self.classes + len(labels)
        self.experience_sizes.append(len(labels))
        super()._before_training_exp(**kwargs)
        self.average = WeightAverage(self.optimizers, self.settings)
        self._batches, self.batches_taken = self._endless_batches(), 0

    def train_dataset_adaptation(self, **kwargs: Any) -> None:
        super().train_dataset_adaptation(**kwargs)
        self._given_dataset = self.adapted_dataset

    def make_train_dataloader(self, **kwargs: Any) -> None:
        data = self.training_set()
        self.steps = self.step_limit or self.count_steps(len(data))
        seed = derive_seed(self.seed, "batches", len(self.experience_sizes))
        self.dataloader = Loader(data, self.train_mb_size, self.steps, seed)

    def check_model_and_optimizer(self, **kwargs: Any) -> None:
        # The stock version puts every new weight into the one optimiser, a generator's too.
        self._grow(self.modules())
        self.begin()
        self._grow(self.modules())  # those that begin() made
        self._place_modules()
        if not self.optimizer and any(weight.requires_grad for weight in self.model.parameters()):
            self.optimizer = self.adam(self.model)

    def model_adaptation(self, model: nn.Module | None = None) -> nn.Module:
        return model or self.model  # the stock version grows heads when it evaluates on later classes

    def training_epoch(self, **kwargs: Any) -> None:
        while self.iteration < self.steps and not self._stop_training:
            decay_rates(self.optimizers, self.iteration, self.steps, self.settings.decay)
            self.next_batch()
            self._before_training_iteration(**kwargs)
            self.loss, self._updated = self._make_empty_loss(), False
            self._before_forward(**kwargs)
            with self._autocast(True):
                self.step(self.mb_x, self.mb_y)
            self.average.update(self.iteration)
            self._watch.end_step()
            if self.device.type == "cpu" or self.iteration % _GPU_CHECK_STEPS == 0:
                self.require_finite_losses()
            self._after_training_iteration(**kwargs)
        self.require_finite_losses()

    def _after_training_epoch(self, **kwargs: Any) -> None:
        if not self.steps_over:  # a resumed run must not tell the plugins twice
            super()._after_training_epoch(**kwargs)

    def _after_training_exp(self, **kwargs: Any) -> None:
        self.average.swap()  # from here on the averaged weights are the weights
        self.average = WeightAverage([], self.settings)
        self.end()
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
