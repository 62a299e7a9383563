"""What was asked for -> a run with every setting resolved and checked."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clgen_bench.config.layers import Configuration, Profile, configure
from clgen_bench.config.parsing import merge
from clgen_bench.config.protocol import EXTRACTORS, FidSettings, Protocol
from clgen_bench.config.settings import BACKBONE, Settings, shared_value
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.definition import Definition
from clgen_bench.errors import UserError
from clgen_bench.files import safe_name
from clgen_bench.runs.outline import Outline, released_outline

if TYPE_CHECKING:
    from clgen_bench.runs.methods import Method

RUNS = Path("results/runs")
_NAMED_CLASSES = 20
_MOST_SAMPLE_BYTES = 16 * 2**30
_PLAIN_SETTINGS = {*Settings.model_fields, *Protocol.model_fields} - {*BACKBONE, "generator", "extra_metrics"}
"""Those that name no code, and that no strategy's file defines."""


@dataclass(frozen=True)
class Request:
    benchmark: str | Path | Definition
    strategy: str | type
    profile: str = "fast"
    order: int = 1
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    data_dir: Path | None = None


@dataclass(frozen=True)
class Task:
    """A run's data, settings and place, whoever learns."""

    request: Request
    name: str
    """Of the strategy."""
    definition: Definition
    configuration: Configuration
    data: Dataset
    experiences: list[list[str]]

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def protocol(self) -> Protocol:
        return self.configuration.protocol

    @cached_property
    def used(self) -> Dataset:
        """The images that it learns from and is scored on."""
        return self.data.under(self.protocol)

    @property
    def classes(self) -> list[str]:
        return [name for experience in self.experiences for name in experience]

    @property
    def config(self) -> dict[str, Any]:
        return {
            "benchmark": self.definition.name,
            "strategy": self.name,
            "profile": self.request.profile,
            "order": None if self.protocol.class_order else self.request.order,
            "seed": self.request.seed,
            **self.configuration.values,
            "class_order": self.classes,
        }

    def default_folder(self, root: Path = RUNS) -> Path:
        name = f"{self.request.profile}-order{self.request.order}-seed{self.request.seed}"
        if changed := self.configuration.changed:
            name += "-" + hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8]
        return root.joinpath(*map(safe_name, (self.definition.name, self.name, name)))

    @cached_property
    def test_set(self) -> dict[str, Any]:
        held_out = self.data.held_out and self.protocol.split == "test"
        used = self.used.only(self.classes)
        return {"held_out": held_out, "copies": used.test_copies(), "images": len(used.test.labels)}

    def describe_data(self) -> str:
        used, test = self.used.only(self.classes), self.test_set
        scored = "held-out" if test["held_out"] else self.protocol.split
        copies = f" ({test['copies']:,} of them copies of training images)" if test["copies"] else ""
        count, names = len(self.experiences), " | ".join(map(", ".join, self.experiences))
        if len(self.classes) > _NAMED_CLASSES:
            names = ", ".join([*self.classes[:_NAMED_CLASSES], "..."])
        return (
            f"{self.definition.name}: {len(used.train.labels):,} training and {test['images']:,} {scored} "
            f"images{copies}"
            f"\n{len(self.classes)} classes in {count} experience{'s' * (count > 1)}: {names}"
        )


@dataclass(frozen=True)
class Draft(Task):
    """Enough to find a run's folder and to recognise the run there."""

    method: Outline

    def completed(self) -> Plan:
        """With its strategy imported. The definition holds the data, which is not read again."""
        return self if isinstance(self, Plan) else make_plan(replace(self.request, benchmark=self.definition))


@dataclass(frozen=True)
class Plan(Draft):
    method: Method


def make_plan(request: Request) -> Plan:
    """Checks what is cheap first: torch and the data take seconds to load."""
    definition, profile = checked_start(request)
    from clgen_bench.runs.methods import find_strategy

    method = find_strategy(request.strategy)
    configuration = method.configure(profile, request.settings)
    method = method.on_networks(configuration.settings)
    data, experiences = _checked_data(request, definition, configuration, method)
    return Plan(request, method.name, definition, configuration, data, experiences, method)


def make_draft(request: Request) -> Draft:
    """It imports no strategy and no torch, unless some setting can only be checked by those. Then it is a `Plan`."""
    definition, profile = checked_start(request)
    outline, given = released_outline(request.strategy), merge(profile.values, request.settings)
    if not (outline and given.keys() <= _PLAIN_SETTINGS):
        return make_plan(request)
    configuration = configure(outline.settings_type, outline.profiles, profile, request.settings)
    if (fid := configuration.protocol.fid).weights or fid.extractor not in EXTRACTORS or ":" in fid.extractor:
        return make_plan(request)
    data, experiences = _checked_data(request, definition, configuration, outline)
    return Draft(request, outline.name, definition, configuration, data, experiences, outline)


def _checked_data(
    request: Request, definition: Definition, configuration: Configuration, method: Outline
) -> tuple[Dataset, list[list[str]]]:
    require_mirror(configuration.settings, definition)
    data = definition.load(request.data_dir)
    experiences = definition.experiences(data.classes, request.order, configuration.protocol)
    if method.draws:
        require_room(configuration.protocol.fid, sum(map(len, experiences)), math.prod(data.image_shape))
    return data, experiences


def checked_start(request: Request) -> tuple[Definition, Profile]:
    if request.seed < 0:
        raise UserError(f"seed {request.seed} is out of range; the nearest valid seed is 0")
    definition = find_benchmark(request.benchmark)
    definition.check_order(request.order)
    return definition, profile_of(definition, request.profile)


def profile_of(definition: Definition, name: str) -> Profile:
    return Profile(name, definition.image_size, definition.name, definition.profile(name), definition.mirror)


def require_mirror(settings: Settings, definition: Definition | None) -> None:
    if shared_value(settings, "flip") and not (definition and definition.mirror):
        name = definition.name if definition else "this benchmark"
        raise UserError(f"flip=true mirrors images, but {name} does not say that this keeps its classes (mirror: true)")


def require_room(fid: FidSettings, classes: int, image_bytes: int) -> None:
    if fid.extractor != "none" and fid.samples * classes * image_bytes > _MOST_SAMPLE_BYTES:
        most = _MOST_SAMPLE_BYTES // (classes * image_bytes)
        raise UserError(f"fid.samples={fid.samples} of {classes} classes would not fit in memory; the most is {most}")
