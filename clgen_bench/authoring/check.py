"""Tries a strategy on made-up data, and explains what is wrong with it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from avalanche.core import BasePlugin, SupervisedPlugin
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import find
from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.checkpoints.state import Snapshot
from clgen_bench.config.settings import PROFILES, resolve
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import StrategyError, UserError, unknown
from clgen_bench.learners.inference import class_scores, draw_images, drawing_kind
from clgen_bench.learners.optimisation import parameters_of
from clgen_bench.learners.persistence import Midway, carried_state, load_carried, load_midway, midway_state
from clgen_bench.learners.rehearsal import rehearse
from clgen_bench.learners.stand_in import stand_in
from clgen_bench.learners.strategy import Strategy
from clgen_bench.registry import blaming, find_strategy, source_file
from clgen_bench.runs.plan import strategy_defaults

_SIZES = (2, 2, 2)
_STOP = (2, 2)
"""The experience and the step at which the trial is interrupted."""


@dataclass(frozen=True)
class Finding:
    title: str
    problem: str | None


def check(
    reference: str | type[Strategy], image_size: int = 28, settings: Mapping[str, Any] | None = None
) -> Iterator[Finding]:
    """Each check's finding. It stops early if the strategy cannot run at all."""
    if image_size not in PROFILES:
        raise unknown("image size", image_size, PROFILES)
    trial = _Trial(find_strategy(reference).cls, image_size, settings or {})
    checks: dict[str, Callable[[], None]] = {
        "trains, and its scores and images have the right shapes and ranges": trial.runs,
        "every trainable weight is in an optimiser": trial.optimises_everything,
        "its generator heeds the labels": trial.heeds_labels,
        "one seed gives one result": trial.repeats,
        "a checkpoint holds all its state": trial.resumes,
    }
    for title, method in checks.items():
        if method == trial.heeds_labels and drawing_kind(trial.cls) != "conditional":
            continue
        try:
            with blaming(source_file(trial.cls)):
                method()
        except UserError as error:
            yield Finding(title, str(error))
            if method in (trial.runs, trial.repeats):  # the later checks rest on these
                return
        else:
            yield Finding(title, None)


def print_check(reference: str, image_size: int, settings: Mapping[str, Any]) -> None:
    problems = 0
    for finding in check(reference, image_size, settings):
        print(f"FAIL  {finding.title}\n      {finding.problem}" if finding.problem else f"ok    {finding.title}")
        problems += bool(finding.problem)
    if problems:
        raise StrategyError(f"{reference} failed {problems} of the checks; mend what is named above")


class _Observer(SupervisedPlugin):
    def __init__(self, resume_from: Midway | None = None) -> None:
        super().__init__()
        self.midway, self.resuming = resume_from, resume_from is not None
        self.neglected: set[str] = set()

    def before_training_epoch(self, strategy: Strategy, **kwargs: Any) -> None:
        if self.resuming and self.midway:
            load_midway(strategy, self.midway)
            self.resuming = False

    def after_training_iteration(self, strategy: Strategy, **kwargs: Any) -> None:
        if (len(strategy.experience_sizes), strategy.iteration) == _STOP:
            self.midway = midway_state(strategy)
        own = strategy.own_attributes()
        optimizers = [*strategy.optimizers, *find(Optimizer, own).values()]
        trained = {weight for optimizer in optimizers for weight in parameters_of(optimizer)}
        weights = find(torch.nn.Parameter, own, not_inside=(BasePlugin,))
        self.neglected |= {name for name, weight in weights.items() if weight.requires_grad and weight not in trained}


class _Trial:
    def __init__(self, cls: type[Strategy], image_size: int, settings: Mapping[str, Any]) -> None:
        self.cls, self.shape = cls, ImageShape(1 if image_size == 28 else 3, image_size, image_size)
        own = strategy_defaults(cls, "smoke", image_size)
        self.settings, _ = resolve(cls.Settings, PROFILES[image_size]["smoke"], own, settings)
        self.benchmark = stand_in(self.shape, _SIZES, per_class=24)

    def fresh(self) -> Strategy:
        return self.cls(shape=self.shape, settings=self.settings)

    def train(self, strategy: Strategy, observer: _Observer, first: int = 0) -> list[Snapshot]:
        strategy.plugins.append(observer)
        states = []
        for experience in self.benchmark.train_stream[first:]:
            strategy.train(experience)
            states.append(carried_state(strategy))
        return states

    def outcome(self, strategy: Strategy) -> dict[str, torch.Tensor]:
        data = self.benchmark.test_images(range(strategy.classes))
        with forked_rng(0, strategy.device):
            behaviour = {"its class scores": class_scores(strategy, data, strategy.classes)}
            if drawing_kind(strategy):
                behaviour["its images"] = draw_images(strategy, torch.arange(strategy.classes), self.shape)
        return carried_state(strategy).tensors | behaviour

    def first_difference(self, other: Strategy) -> str | None:
        theirs = self.outcome(other)
        for name, tensor in self.expected.items():
            same_shape = name in theirs and theirs[name].shape == tensor.shape
            if not (same_shape and torch.isclose(theirs[name], tensor, rtol=0, atol=0, equal_nan=True).all()):
                return name
        return None

    def runs(self) -> None:
        rehearse(self.fresh(), _SIZES[:2])
        self.strategy, self.observer = self.fresh(), _Observer()
        self.states = self.train(self.strategy, self.observer)
        self.expected = self.outcome(self.strategy)

    def optimises_everything(self) -> None:
        if names := sorted(self.observer.neglected):
            more = f" and {len(names) - 1} more are" if len(names) > 1 else " is"
            raise StrategyError(
                f"{names[0]}{more} in no optimiser. Pass the module to self.adam in begin(), "
                "or freeze it with requires_grad_(False) or frozen_copy"
            )

    def heeds_labels(self) -> None:
        drawn = []
        for label in range(self.strategy.classes):
            with forked_rng(0, self.strategy.device), self.strategy.inference():
                drawn.append(self.strategy.draw(torch.full((4,), label)))
        if all(torch.equal(images, drawn[0]) for images in drawn):
            raise StrategyError(
                "draw() gives the same images for every label. Feed the labels to the generator, "
                "or define draw_any(count) in its place"
            )

    def repeats(self) -> None:
        self.train(again := self.fresh(), _Observer())
        if name := self.first_difference(again):
            raise StrategyError(
                f"two runs with one seed differ in {name}. Use the global generators of torch, NumPy or random, "
                "or seed your own from self.seed, and keep nothing in globals or on the class"
            )

    def resumes(self) -> None:
        before = _STOP[0] - 1
        for moment, observer in (
            ("between experiences", _Observer()),
            ("mid-experience", _Observer(self.observer.midway)),
        ):
            load_carried(resumed := self.fresh(), self.states[before - 1], _SIZES[:before])
            self.train(resumed, observer, first=before)
            if name := self.first_difference(resumed):
                raise StrategyError(
                    f"resumed {moment}, it differs from an unbroken run in {name}. Keep all state in attributes "
                    "(not in closures, gradients or globals), and let any state_dict of yours return all of it"
                )
