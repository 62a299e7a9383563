"""The base class of strategies: what a method overrides, and what it calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, Literal, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import evaluating, modules_in
from clgen_bench.config import settings as config
from clgen_bench.data.images import ImageSet, noisy
from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.errors import StrategyError
from clgen_bench.learners.augmentation import moved
from clgen_bench.learners.optimisation import trainable
from clgen_bench.learners.strategy_learner import StrategyLearner
from clgen_bench.learners.template import Predictor
from clgen_bench.nets import chosen
from clgen_bench.nets.classifiers import Classifier, RealFakeHead, Trunk
from clgen_bench.nets.generators import NoiseToImages

_CLAIMS = ("departure", "freezes_old_classes")
"""Methods that are easily taken for attributes, and first called late."""


def _require_method(cls: type, name: str, value: Any) -> None:
    if name in _CLAIMS and not callable(value):
        raise StrategyError(f"{cls.__name__}.{name} must be a method: write def {name}(self), and return it")


class Strategy(StrategyLearner):
    """A method. It overrides `build`, and as it needs `begin`, `step`, `end` and `predictor`.

    One that can draw also defines `draw(labels)`, or `draw_any(count)` if it cannot choose the class.
    """

    Settings: TypeAlias = config.Settings
    profiles: ClassVar[dict[str, dict[str, Any]]] = {}
    """Its defaults by profile: "fast", or more narrowly "fast/32" or "fast/svhn-2cls"."""
    temporary: ClassVar[tuple[str, ...]] = ()
    """Attributes that last for one experience, such as a teacher. They are not counted in state_bytes."""
    bound: ClassVar[Literal["upper", "lower"] | None] = None
    rehearsal_images: ClassVar[int] = 24
    """Images a class in the stand-in experiences that rebuild what a saved state cannot describe."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for name in _CLAIMS:
            _require_method(cls, name, getattr(cls, name))
        super().__init_subclass__(**kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        _require_method(type(self), name, value)
        super().__setattr__(name, value)

    # What a method overrides

    def build(self) -> None:
        """Make `self.model` and any other networks, and add to `self.plugins`."""
        raise StrategyError(f"{type(self).__name__} must define build(), which sets self.model")

    def begin(self) -> None:
        """Before an experience's first step: make optimisers and teachers. By default Adam trains `self.model`."""

    def step(self, images: Tensor, labels: Tensor) -> None:
        """One training step on a batch of new and replayed images."""
        self.mbatch[0] = self.augment(images)
        scores = self.model(self.mb_x)
        self.update(scores, F.cross_entropy(scores, labels))

    def end(self) -> None:
        """After an experience's last step, while `self.data` is still at hand."""

    def predictor(self) -> Predictor:
        """The function from images to class scores, asked for once before each evaluation."""
        return self.model

    def training_set(self) -> ImageSet:
        """What the batches come from: this experience's images and what plugins have added."""
        untouched = self.adapted_dataset is self._given_dataset
        return (self.data if untouched else ImageSet.of(self.adapted_dataset).to(self.device)) + self.replayed

    def count_steps(self, images: int) -> int:
        """The steps to take on a training set of that size. A method that changes it says so in `departure`."""
        return self.settings.iterations

    def departure(self) -> str | None:
        """How the method leaves the shared budget, if it does. Tables show it."""
        return None

    def freezes_old_classes(self) -> bool:
        """True if `draw` never changes for a class after its experience. Its FID samples are then drawn once."""
        return False

    # What a method calls

    def make_trunk(self) -> Trunk | chosen.Backbone:
        """The run's backbone: images to `trunk.features` values."""
        return chosen.make_trunk(self.shape, self.settings)

    def make_classifier(self) -> Classifier:
        """The run's backbone as `.trunk`, with a class `.head`."""
        return Classifier(self.shape, self.settings.width, self.make_trunk())

    def make_generator(self, conditional: bool = True) -> NoiseToImages:
        """The run's generator."""
        return chosen.make_generator(self.shape, self.settings, conditional)

    def make_critic(self, trunk: Trunk | chosen.Backbone) -> nn.Module:
        """The real/fake head for a trunk that also classifies: `critic(trunk's features, images)` gives logits."""
        if isinstance(trunk, Trunk):
            return RealFakeHead(trunk.features)
        return chosen.DoubleCritic(trunk.features, self.shape, self.settings.width)

    def adam(self, *modules: nn.Module, lr: float | None = None, betas: tuple[float, float] | None = None) -> Optimizer:
        """Adam over `modules` for this experience, with the settings' rate, betas, decay and averaging."""
        if not self.classes:
            raise StrategyError("call self.adam in begin(), not in build(): its optimiser lasts for one experience")
        self._grow(modules_in(modules))
        weights = [weight for weight in nn.ModuleList(modules).to(self.device).parameters() if weight.requires_grad]
        lr, betas = self.settings.lr if lr is None else lr, betas or self.settings.betas
        self.optimizers.append(torch.optim.Adam(weights, lr, betas, fused=True))
        self.adams.add(self.optimizers[-1])
        return self.optimizers[-1]

    def update(self, scores: Tensor, loss: Tensor) -> None:
        """Step `self.optimizer` on `loss`, through Avalanche's hooks. `scores` are the batch's, for plugins."""
        with self._autocast(False):
            self.mb_output = scores
            self._after_forward()
            self.loss = loss + (self._make_empty_loss() if self._updated else self.loss)
            self._updated = True
            self.optimizer.zero_grad()
            self._before_backward()
            self._watch.see(self.loss)
            self.logged_values.add("loss", self.loss)
            self.loss.backward(inputs=trainable(self.optimizer), retain_graph=self.retain_graph)
            self._after_backward()
            self._before_update()
            self.optimizer_step()
            self._after_update()

    def minimize(self, loss: Tensor, optimizer: Optimizer, keep_graph: bool = False) -> None:
        """Step any other optimiser on `loss`. Only its own weights get a gradient."""
        with self._autocast(False):
            self._watch.see(loss)
            self.logged_values.add(self._loss_name(optimizer), loss)
            optimizer.zero_grad()
            loss.backward(inputs=trainable(optimizer), retain_graph=keep_graph)
            optimizer.step()

    def log(self, name: str, value: Tensor | float) -> None:
        """Record a value beside the losses. Its mean between two measurements reaches metrics.csv and the loggers."""
        if not isinstance(name, str) or not name.strip():
            raise StrategyError(f"self.log takes a name and then a value, but the name is {name!r}")
        self.logged_values.add(name, value)

    def next_batch(self) -> tuple[Tensor, Tensor]:
        """Take another batch. It becomes the one that plugins see."""
        self.mbatch = list(next(self._batches))
        self._unpack_minibatch()
        self.batches_taken += 1
        self.cost_meter.cost.images += len(self.mb_x)
        return self.mb_x, self.mb_y

    def random_labels(self, low: int = 0, high: int | None = None) -> Tensor:
        """A batch of labels, uniform over the classes seen so far or over `range(low, high)`."""
        high = self.classes if high is None else high
        if not 0 <= low < high <= self.classes:
            raise StrategyError(
                f"random_labels cannot draw from range({low}, {high}): there are {self.classes} classes"
            )
        return torch.randint(low, high, (self.settings.batch_size,), device=self.device)

    def random_batch(self, data: ImageSet) -> tuple[Tensor, Tensor]:
        """A batch of (images, labels) drawn from `data` with replacement."""
        if not len(data):
            raise StrategyError("random_batch cannot draw from an empty set of images")
        batch = data[torch.randint(len(data), (self.settings.batch_size,), device=self.device)]
        return batch.floats(), batch.labels

    def augment(self, images: Tensor) -> Tensor:
        """With the settings' shift, crop, flip and noise."""
        return self.noisy(moved(images, self.settings))

    def noisy(self, images: Tensor) -> Tensor:
        """With the settings' noise alone. A discriminator gets it on real images and fakes alike."""
        return noisy(images, self.settings.noise)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """The averaged weights in eval mode and float32, without gradients."""
        self.require_finite_losses()
        nested, self._inferring = self._inferring, True
        try:
            weights = nullcontext() if nested else self.average.in_place()
            modules = [] if nested else modules_in(self.own_attributes(), self.method_plugins)
            with weights, evaluating(modules), exact_arithmetic(self.device), self._autocast(False):
                yield
        finally:
            self._inferring = nested

    def _loss_name(self, optimizer: Optimizer) -> str:
        """After the attribute that holds the optimiser: `generator_optimizer` minimises the "generator loss"."""
        for name, value in vars(self).items():
            if value is optimizer:
                return f"{name.removesuffix('optimizer').strip('_')} loss".strip()
        number = next((index for index, each in enumerate(self.optimizers, 1) if each is optimizer), None)
        return f"loss of optimiser {number}" if number else "other loss"
