"""Generative replay, and a source of images for strategies that have no generator."""

from itertools import islice
from typing import Any

import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor, nn
from torch.nn import functional as F

from clgen_bench.data.images import ImageSet, ImageShape
from clgen_bench.errors import RunFailed, StrategyError
from clgen_bench.learners.adapter import learner_of
from clgen_bench.learners.gan import discriminator_loss, generator_loss
from clgen_bench.learners.inference import apply, draw_classes, drawing_kind
from clgen_bench.learners.optimisation import decay_rates
from clgen_bench.nets.classifiers import Classifier, RealFakeHead
from clgen_bench.nets.generators import Generator
from clgen_bench.nets.layers import ClassRows
from clgen_bench.plugins.initialisation import start_from_donors


class GenerativeReplay(SupervisedPlugin):
    """Before each experience, draws images of the old classes into its training set.

    `source` is anything with `draw(labels)` or `draw_any(count)`, by default the strategy. If it also has
    `fit(data)`, that is called after each experience with the new and the replayed images. Each old class gets
    `per_class` images, less `fewer`; by default as many as a class has on average, which keeps the training set
    balanced. A slow source can be asked for only `distinct` images a class, which are then repeated.
    """

    def __init__(
        self, source: Any = None, distinct: int | None = None, fewer: int = 0, per_class: int | None = None
    ) -> None:
        super().__init__()
        if min(distinct or 0, fewer, per_class or 0) < 0:
            raise StrategyError("GenerativeReplay cannot draw a negative number of images")
        self.source, self.distinct, self.fewer, self.per_class = source, distinct, fewer, per_class
        self.classes = self.real_count = 0
        self.drawn = ImageSet.empty()

    def after_train_dataset_adaptation(self, strategy: Any, **kwargs: Any) -> None:
        learner = learner_of(strategy)
        if not (learner.drawing_kind() if self.source is None else drawing_kind(self.source)):
            raise StrategyError("GenerativeReplay needs draw(labels) on the strategy, or a source such as GANSource")
        real = learner.real_images()
        old_classes, self.classes = self.classes, int(real.labels.max()) + 1
        self.real_count += len(real)
        usual = round(self.real_count / self.classes) if self.per_class is None else self.per_class
        wanted = max(1, usual - self.fewer) if usual else 0
        distinct = wanted if self.distinct is None else min(wanted, self.distinct)
        if old_classes and distinct:
            drawn = draw_classes(learner, old_classes, distinct, real.shape, self.source)
            drawn = drawn.repeated(wanted * old_classes)
            learner.add_to_training(drawn)
            if hasattr(self.source, "fit"):
                self.drawn = drawn

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        if hasattr(self.source, "fit"):
            data = learner_of(strategy).real_images() + self.drawn
            if isinstance(self.source, GANSource) and getattr(strategy, "step_limit", None):
                self.source.make_room(data)  # a stand-in experience need only give it its shape
            else:
                self.source.fit(data)
            self.drawn = ImageSet.empty()


class GANSource(nn.Module):
    """A conditional GAN with a class head that fits itself: `GenerativeReplay(GANSource(benchmark.shape))`."""

    def __init__(self, shape: ImageShape, width: int = 16, steps: int = 1000, batch_size: int = 32, lr: float = 2e-3):
        super().__init__()
        self.steps, self.batch_size, self.lr = steps, batch_size, lr
        self.generator = Generator(shape, width)
        self.judge = Classifier(shape, width)
        self.critic = RealFakeHead(self.judge.trunk.features)
        self.classes = 0

    def draw(self, labels: Tensor) -> Tensor:
        return self.generator.draw(labels)

    def fit(self, data: ImageSet) -> None:
        self.make_room(data)
        groups = (self.generator.parameters(), [*self.judge.parameters(), *self.critic.parameters()])
        optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(group, self.lr, (0.5, 0.999)) for group in groups]
        batches = data.batches(self.batch_size, seed=int(torch.randint(2**31, ())))
        for step, (images, labels) in enumerate(islice(batches, self.steps)):
            decay_rates(optimizers, step, self.steps, decay=0.4)
            wanted = torch.randint_like(labels, self.classes)
            fake, real = self.judge.trunk(self.draw(wanted)), self.judge.trunk(images)
            losses = (
                generator_loss(self.critic(fake)) + F.cross_entropy(self.judge.head(fake), wanted),
                discriminator_loss(self.critic(real), self.critic(fake))
                + F.cross_entropy(self.judge.head(real), labels),
            )
            for loss, optimizer in zip(losses, optimizers, strict=True):
                loss.backward(inputs=optimizer.param_groups[0]["params"], retain_graph=True)
                optimizer.step()
                optimizer.zero_grad()
        if not all(weight.isfinite().all() for weight in self.parameters()):
            raise RunFailed("the weights of GANSource became NaN or infinite; a lower lr often helps")

    def make_room(self, data: ImageSet) -> None:
        self.to(data.labels.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        old_classes, self.classes = self.classes, int(data.labels.max()) + 1
        rows = [module for module in self.modules() if isinstance(module, ClassRows)]
        for module in rows:
            module.grow(self.classes)
        if old_classes:
            new = data[data.labels >= old_classes]
            start_from_donors([module.weight for module in rows], apply(self.judge, new)[:, :old_classes], new.labels)
