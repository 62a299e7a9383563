"""The exemplar memory, and the ways of choosing what it keeps."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor
from torch.nn import functional as F

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.data.images import ImageSet
from clgen_bench.errors import StrategyError, unknown
from clgen_bench.learners.adapter import learner_of

Chooser = Callable[[ImageSet, int], Tensor]
"""(one class's images, how many to keep) -> their row numbers"""


def at_random(data: ImageSet, count: int) -> Tensor:
    return torch.randperm(len(data))[:count]


def herding(features: Tensor, count: int) -> Tensor:
    """The rows whose running mean keeps closest to the mean of all, on unit-length features (iCaRL)."""
    features = F.normalize(features)
    mean = features.mean(0)
    direction, picks = mean.clone(), []
    taken = torch.zeros(len(features), dtype=torch.bool, device=features.device)
    for _ in range(count):
        picks.append(int((features @ direction).masked_fill(taken, -torch.inf).argmax()))
        taken[picks[-1]] = True
        direction += mean - features[picks[-1]]
    return torch.tensor(picks)


def nearest_to_centres(points: Tensor, count: int) -> Tensor:
    """A different row for each of `count` k-means centres, as near to them as can be."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "openmp"):  # more threads add up their parts in no fixed order
        clusters = KMeans(count, n_init=1, random_state=int(torch.randint(2**31, ())))
        distances = clusters.fit_transform(points.flatten(1).cpu().numpy())
    return torch.from_numpy(linear_sum_assignment(distances)[0])


class ExemplarMemory(SupervisedPlugin):
    """Keeps `per_class` real images of each class, or all if that is None or the class has fewer.

    `when` says whether they are chosen as the class arrives or after its experience, and `again_every` chooses
    the current classes' anew after so many steps. `mix` adds the memory to the training set "once", or repeated
    until its classes are as large as the new ones ("balanced"), or not at all. `total`, a number or a function
    of the number of classes, caps the whole memory, which the classes share equally.
    """

    def __init__(
        self,
        per_class: int | None = 20,
        choose: Chooser = at_random,
        when: Literal["start", "end"] = "start",
        mix: Literal["once", "balanced", "none"] = "once",
        again_every: int | None = None,
        total: int | Callable[[int], int] | None = None,
    ) -> None:
        super().__init__()
        if per_class is not None and per_class < 0:
            raise StrategyError(f"ExemplarMemory cannot keep {per_class} images a class; None keeps them all")
        for name, value, choices in (("when", when, ("start", "end")), ("mix", mix, ("once", "balanced", "none"))):
            if value not in choices:
                raise unknown(f"ExemplarMemory {name}", value, choices)
        self.per_class, self.choose, self.when, self.mix = per_class, choose, when, mix
        self.again_every, self.total = again_every, total
        self.data = ImageSet.empty()
        """Sorted by label."""
        self.counts: tuple[int, ...] = ()
        """How many it holds of each class."""

    def sample(self, per_class: int | None) -> ImageSet:
        """A random few of each class, sorted by label."""
        if per_class is None or per_class >= max(self.counts, default=0):
            return self.data
        labels = self.data.labels
        shuffled = (labels + torch.rand(len(labels), device=labels.device) / 2).argsort()
        return self.data[shuffled[_first_rows(self.counts, per_class, labels.device)]]

    def after_train_dataset_adaptation(self, strategy: Any, **kwargs: Any) -> None:
        new = learner_of(strategy).real_images()
        if self.when == "start":
            self._remember(strategy, new)
        if self.mix == "once":
            learner_of(strategy).add_to_training(self.data)
        elif self.mix == "balanced":
            class_size = len(new) // len(new.labels.unique())
            old = (self.data.of_class(label) for label in range(int(new.labels.min())))
            learner_of(strategy).add_to_training(ImageSet.join(part.repeated(class_size) for part in old))

    def before_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        step = strategy.clock.train_exp_iterations
        if self.again_every and step and step % self.again_every == 0:
            self._remember(strategy, learner_of(strategy).real_images())

    def after_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        if self.when == "end":
            self._remember(strategy, learner_of(strategy).real_images())

    def _remember(self, strategy: Any, new: ImageSet) -> None:
        labels = new.labels.unique().tolist()
        quota = len(new) + len(self.data) if self.per_class is None else self.per_class
        if self.total is not None:
            quota = min(quota, self._share(self.total, labels[-1] + 1))
        parts = [self.data.of_class(label)[:quota] for label in range(labels[0])]
        with learner_of(strategy).inference():
            for label in labels:
                candidates = new.of_class(label)
                # By seed and class alone, so that strategies that choose alike keep the very same images.
                seed = derive_seed(getattr(strategy, "seed", torch.initial_seed()), "exemplars", label)
                with forked_rng(seed, strategy.device):
                    rows = self.choose(candidates, min(quota, len(candidates))) if quota else slice(0)
                parts.append(candidates[rows])
        self.data, self.counts = ImageSet.join(parts), tuple(map(len, parts))

    @staticmethod
    def _share(total: int | Callable[[int], int], classes: int) -> int:
        if callable(total):
            return max(1, total(classes) // classes)
        if total < classes:
            raise StrategyError(f"a memory of {total} images cannot hold one of each of {classes} classes")
        return total // classes


@lru_cache(8)
def _first_rows(counts: tuple[int, ...], few: int, device: torch.device) -> Tensor:
    return (torch.cat([torch.arange(count) for count in counts]) < few).nonzero()[:, 0].to(device)
