"""Tries a strategy on made-up data, and explains what is wrong with it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from avalanche.core import BasePlugin
from torch.optim import Optimizer

from clgen_bench.checkpoints.graph import Observer, attributes, find
from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.checkpoints.snapshot import Snapshot
from clgen_bench.config.code import showing_errors, users_lines
from clgen_bench.config.layers import Profile
from clgen_bench.data.fitting import as_size
from clgen_bench.data.images import ImageShape
from clgen_bench.devices.arithmetic import Repeatability
from clgen_bench.devices.choice import choose_device
from clgen_bench.devices.simulation import DeviceMistake, simulated_gpu
from clgen_bench.errors import RunFailed, StrategyError, UserError
from clgen_bench.learners.contract import Learner, Midway
from clgen_bench.learners.inference import draw_classes
from clgen_bench.learners.optimisation import parameters_of
from clgen_bench.learners.stand_in import stand_in
from clgen_bench.learners.strategy import Strategy
from clgen_bench.runs.methods import Method, find_strategy

_SIZES = (2, 2, 2)
_STOP = (2, 2)
"""The experience and the step at which the trial is interrupted."""


@dataclass(frozen=True)
class Finding:
    title: str
    problem: str | None
    skipped: str | None = None
    """Why it cannot be told."""


def check(
    reference: str | type, image_size: int = 28, settings: Mapping[str, Any] | None = None, device: str = "auto"
) -> Iterator[Finding]:
    """Each check's finding. It stops early if the strategy cannot run at all."""
    trial = _Trial(find_strategy(reference), image_size, settings or {}, choose_device(device))
    checks: dict[str, Callable[[], str | None]] = {
        "trains, and its scores and images have the right shapes and ranges": trial.runs,
        "every trainable weight is in an optimiser": trial.optimises_everything,
        "its generator heeds the labels": trial.heeds_labels,
        "one seed gives one result": trial.repeats,
        "a checkpoint holds all its state": trial.resumes,
        "its tensors are on the right device, on a simulated GPU": trial.keeps_to_its_device,
    }
    for title, method in checks.items():
        if method == trial.heeds_labels and trial.method.draws != "conditional":
            continue
        if method == trial.optimises_everything and not issubclass(trial.method.cls, Strategy):
            continue  # Avalanche gives its one optimiser every weight
        if method == trial.keeps_to_its_device and trial.device.type != "cpu":
            continue  # the real one has shown it
        try:
            with trial.repeatability.watching(), showing_errors():
                skipped = method()
        except (UserError, RunFailed) as error:
            yield Finding(title, str(error))
            if method in (trial.runs, trial.repeats):  # the later checks rest on these
                return
        else:
            yield Finding(title, None, skipped)


def print_check(reference: str, image_size: int, settings: Mapping[str, Any], device: str) -> None:
    problems = 0
    for finding in check(reference, image_size, settings, device):
        verdict, reason = "FAIL" if finding.problem else "skip", finding.problem or finding.skipped
        print(f"{verdict}  {finding.title}\n      {reason}" if reason else f"ok    {finding.title}")
        problems += bool(finding.problem)
    if problems:
        raise StrategyError(f"{reference} failed {problems} of the checks; mend what is named above")


class _Observer(Observer):
    def __init__(self, learner: Learner, trial: "_Trial", resume_from: Midway | None = None) -> None:
        super().__init__()
        self.learner, self.trial, self.midway, self.resuming = learner, trial, resume_from, resume_from is not None
        self.neglected: set[str] = set()

    def before_training_epoch(self, strategy: Any, **kwargs: Any) -> None:
        if self.resuming and self.midway:
            self.learner.import_midway(self.midway)
            self.resuming = False

    def after_training_iteration(self, strategy: Any, **kwargs: Any) -> None:
        now = strategy.clock.train_exp_counter + 1, strategy.clock.train_exp_iterations
        if now == _STOP:
            self.midway = self.learner.export_midway()
        if now[1] == 1:
            self.trial.behaviour(self.learner, now[0], draws=False)
        own = {name: value for name, value in attributes(strategy).items() if name != "adams"}
        trained = {weight for optimizer in find(Optimizer, own).values() for weight in parameters_of(optimizer)}
        weights = find(torch.nn.Parameter, own, not_inside=(BasePlugin,))
        self.neglected |= {name for name, weight in weights.items() if weight.requires_grad and weight not in trained}


class _Trial:
    def __init__(self, method: Method, image_size: int, settings: Mapping[str, Any], device: torch.device) -> None:
        self.device, self.repeatability = device, Repeatability(device)
        self.settings = method.configure(Profile.of_size("smoke", image_size), settings).settings
        self.method = method.on_networks(self.settings)
        self.shape = ImageShape(1 if image_size == 28 else 3, *as_size(image_size))
        self.benchmark = stand_in(self.shape, _SIZES, per_class=24)

    def fresh(self, device: torch.device | None = None) -> Learner:
        return self.method.create(self.shape, sum(_SIZES), self.settings, 0, device or self.device)

    def train(self, observer: _Observer, first: int = 0) -> list[Snapshot]:
        states = []
        for number, experience in enumerate(self.benchmark.train_stream[first:], first + 1):
            observer.learner.train_observed(experience, observer)
            states.append(observer.learner.export_state())
            self.behaviour(observer.learner, number)
        return states

    def behaviour(self, learner: Learner, experience: int, draws: bool = True) -> dict[str, torch.Tensor]:
        classes = self.benchmark.seen[experience - 1]
        test = self.benchmark.test_images(range(classes)).to(learner.device)
        with forked_rng(0, learner.device):
            found = {"its class scores": learner.score_classes(test, classes)}
            if draws and learner.drawing_kind():
                found["its images"] = draw_classes(learner, classes, 2, self.shape).images
        return found

    def outcome(self, learner: Learner) -> dict[str, torch.Tensor]:
        return learner.export_state().tensors | self.behaviour(learner, len(_SIZES))

    def first_difference(self, other: Learner) -> str | None:
        theirs = self.outcome(other)
        for name, tensor in self.expected.items():
            same_shape = name in theirs and theirs[name].shape == tensor.shape
            if not (same_shape and torch.isclose(theirs[name], tensor, rtol=0, atol=0, equal_nan=True).all()):
                return name
        return None

    def runs(self) -> None:
        self.learner = self.fresh()
        self.observer = _Observer(self.learner, self)
        self.states = self.train(self.observer)
        self.expected = self.outcome(self.learner)

    def optimises_everything(self) -> None:
        if names := sorted(self.observer.neglected):
            more = f" and {len(names) - 1} more are" if len(names) > 1 else " is"
            raise StrategyError(
                f"{names[0]}{more} in no optimiser. Pass the module to self.adam in begin(), "
                "or freeze it with requires_grad_(False) or frozen_copy"
            )

    def heeds_labels(self) -> None:
        drawn = []
        for label in range(sum(_SIZES)):
            with forked_rng(0, self.learner.device), self.learner.inference():
                drawn.append(self.learner.as_strategy().draw(torch.full((4,), label, device=self.device)))
        if all(torch.equal(images, drawn[0]) for images in drawn):
            raise StrategyError(
                "draw() gives the same images for every label. Feed the labels to the generator, "
                "or define draw_any(count) in its place"
            )

    def inexact(self) -> str | None:
        obstacle = self.repeatability.obstacle
        return obstacle and f"{obstacle}; check this with --device cpu"

    def repeats(self) -> str | None:
        self.method.code.require_unchanged(self.method.cls)
        self.train(_Observer(again := self.fresh(), self))
        if not self.inexact() and (name := self.first_difference(again)):
            raise StrategyError(
                f"two runs with one seed differ in {name}. Use the global generators of torch, NumPy or random, "
                "or seed your own from self.seed, and keep nothing in globals or on the class"
            )
        return self.inexact()

    def resumes(self) -> str | None:
        before = _STOP[0] - 1
        moments = {"between experiences": None} | (
            {"mid-experience": self.observer.midway} if self.observer.midway else {}
        )
        for moment, midway in moments.items():
            (resumed := self.fresh()).import_state(self.states[before - 1], _SIZES[:before])
            self.train(_Observer(resumed, self, midway), first=before)
            if not self.inexact() and (name := self.first_difference(resumed)):
                raise StrategyError(
                    f"resumed {moment}, it differs from an unbroken run in {name}. Keep all state in attributes "
                    "(not in globals), and let any state_dict of yours return all of it"
                )
        return self.inexact()

    def keeps_to_its_device(self) -> str | None:
        try:
            with simulated_gpu() as gpu:
                learner = self.fresh(gpu)
                for number, experience in enumerate(self.benchmark.train_stream[:2], 1):  # the second has a past
                    learner.train_observed(experience, Observer())
                    self.behaviour(learner, number)
        except Exception as error:
            if not (mistake := _mistake_behind(error)):
                return f"the simulation cannot run it ({type(error).__name__}); check it on a real GPU"
            raise StrategyError(
                f"{users_lines(mistake)}\nMake tensors with device=self.device, or move them with .to(self.device)"
            ) from None
        return None


def _mistake_behind(error: BaseException | None) -> DeviceMistake | None:
    return error if error is None or isinstance(error, DeviceMistake) else _mistake_behind(error.__context__)
