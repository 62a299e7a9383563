"""A strategy class of either kind, ours or Avalanche's, and how to make a learner of it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from avalanche.training import supervised
from avalanche.training.templates import BaseSGDTemplate

from clgen_bench.config.code import SOURCE, showing_errors
from clgen_bench.config.layers import Configuration, Profile, configure
from clgen_bench.config.networks import NETWORKS, require_consistent
from clgen_bench.config.registry import STRATEGIES, Found
from clgen_bench.config.settings import ExemplarSettings, Settings, shared_value
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import StrategyError, UserError, unknown
from clgen_bench.learners import catalogue, stock
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.inference import drawing_kind
from clgen_bench.learners.strategy import Strategy
from clgen_bench.runs.identity import Code, file_text
from clgen_bench.runs.networks import network_classes, network_names
from clgen_bench.runs.outline import Outline


@dataclass(frozen=True)
class Method(Outline):
    code: Code
    cls: type
    installed: bool
    build: Callable[..., Learner]

    @property
    def source(self) -> str | None:
        """Its file's text, if we loaded that ourselves and so know it to be what runs. Otherwise the listing."""
        return getattr(sys.modules.get(self.cls.__module__), SOURCE, None) or self.code.listing

    @property
    def file_text(self) -> str | None:
        return file_text(self.cls)

    def configure(self, profile: Profile, given: Mapping[str, Any]) -> Configuration:
        """With each network under the name that its run carries."""
        classes = {kind: given[kind] for kind in NETWORKS if isinstance(given.get(kind), type)}
        typed = {key: value for key, value in given.items() if key not in classes}
        settings = configure(self.settings_type, self.profiles, profile, typed).settings
        references = {kind: shared_value(settings, kind) for kind in NETWORKS} | classes
        names = network_names(references, self.cls)
        renamed = {kind: name for kind, name in names.items() if name != references[kind]}
        configuration = configure(self.settings_type, self.profiles, profile, typed | renamed)
        require_consistent(configuration.settings)
        return configuration

    def on_networks(self, settings: Settings) -> Method:
        """With the code of the backbone and the generator as a part of its own."""
        return replace(self, code=self.code.with_networks(network_classes(settings)))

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
        if isinstance(settings, ExemplarSettings) and (settings.memory or classes) < classes:
            raise UserError(f"memory={settings.memory} is too small: it must be at least the {classes} classes")
        with showing_errors():
            return self.build(self.cls, shape, classes, settings, seed, device, plugins, evaluator)


def find_strategy(reference: str | type) -> Method:
    """By installed name, by `avalanche:Name`, by `file.py:Class`, or from the class itself."""
    name, cls, installed = _from_avalanche(reference) or STRATEGIES.find(reference)
    if not issubclass(cls, BaseSGDTemplate):
        raise StrategyError(f"{name} must be a subclass of clgen_bench.Strategy, or an Avalanche strategy")
    with showing_errors():
        code = Code.of(cls)
    profiles = getattr(cls, "profiles", {})
    if issubclass(cls, Strategy):
        return Method(name, code, cls.Settings, profiles, drawing_kind(cls), cls, installed, _build_ours)
    return Method(name, code, stock.settings_type(cls), profiles, stock.draws(cls), cls, installed, stock.build)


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
