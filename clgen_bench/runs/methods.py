"""A strategy class of either kind, ours or Avalanche's, and how to make a learner of it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from avalanche.training import supervised
from avalanche.training.templates import BaseSGDTemplate

from clgen_bench.config.code import SOURCE, showing_errors
from clgen_bench.config.layers import Configuration, Profile, configure
from clgen_bench.config.registry import STRATEGIES, Found
from clgen_bench.config.settings import Settings
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import StrategyError, UserError, unknown
from clgen_bench.learners import catalogue, stock
from clgen_bench.learners.contract import Drawing, Learner
from clgen_bench.learners.inference import drawing_kind
from clgen_bench.learners.strategy import Strategy
from clgen_bench.runs.identity import Code


@dataclass(frozen=True)
class Method:
    name: str
    """The one that results carry."""
    cls: type
    installed: bool
    code: Code
    settings_type: type[Settings]
    draws: Drawing
    build: Callable[..., Learner]

    @property
    def source(self) -> str | None:
        """Its file's text, if we loaded that ourselves and so know it to be what runs. Otherwise the listing."""
        return getattr(sys.modules.get(self.cls.__module__), SOURCE, None) or self.code.listing

    @property
    def profiles(self) -> Mapping[str, Mapping[str, Any]]:
        return getattr(self.cls, "profiles", {})

    def configure(self, profile: Profile, given: Mapping[str, Any]) -> Configuration:
        return configure(self.settings_type, self.profiles, profile, given)

    def create(
        self,
        shape: ImageShape,
        classes: int,
        settings: Settings,
        seed: int,
        device: torch.device,
        plugins: Sequence[Any] = (),
        evaluator: Any = None,
    ) -> Learner:
        with showing_errors():
            return self.build(self.cls, shape, classes, settings, seed, device, plugins, evaluator)


def find_strategy(reference: str | type) -> Method:
    """By installed name, by `avalanche:Name`, by `file.py:Class`, or from the class itself."""
    name, cls, installed = _from_avalanche(reference) or STRATEGIES.find(reference)
    if not issubclass(cls, BaseSGDTemplate):
        raise StrategyError(f"{name} must be a subclass of clgen_bench.Strategy, or an Avalanche strategy")
    with showing_errors():
        code = Code.of(cls)
    if issubclass(cls, Strategy):
        return Method(name, cls, installed, code, cls.Settings, drawing_kind(cls), _build_ours)
    return Method(name, cls, installed, code, stock.settings_type(cls), stock.draws(cls), stock.build)


def is_installed(name: str) -> bool:
    return name in STRATEGIES.installed() or name in (catalogue.PREFIX + each for each in catalogue.STOCK)


def _from_avalanche(reference: str | type) -> Found | None:
    if isinstance(reference, type) and getattr(supervised, reference.__name__, None) is reference:
        reference = catalogue.PREFIX + reference.__name__
    if not (isinstance(reference, str) and reference.startswith(catalogue.PREFIX)):
        return None
    name = reference.removeprefix(catalogue.PREFIX)
    name = catalogue.ALIASES.get(name, name)
    if name in catalogue.REFUSED:
        raise UserError(f"{reference} cannot run here: {catalogue.REFUSED[name]}")
    if name not in catalogue.STOCK:
        raise unknown("Avalanche strategy", name, catalogue.STOCK)
    return Found(catalogue.PREFIX + name, getattr(supervised, name), installed=True)


def _build_ours(
    cls: type[Strategy],
    shape: ImageShape,
    classes: int,
    settings: Settings,
    seed: int,
    device: torch.device,
    plugins: Sequence[Any],
    evaluator: Any,
) -> Learner:
    return cls(shape=shape, settings=settings, seed=seed, device=device, plugins=plugins, evaluator=evaluator)
