"""What was asked for -> a run with every setting resolved and checked."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clgen_bench.config.parsing import flatten, merge
from clgen_bench.config.settings import BUDGET, PROFILES, Protocol, Settings, resolve
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.definition import Definition
from clgen_bench.errors import UserError, unknown
from clgen_bench.files import safe_name
from clgen_bench.registry import Method, find_benchmark, find_strategy

if TYPE_CHECKING:
    import torch

    from clgen_bench.learners.strategy import Strategy

RUNS = Path("results/runs")


@dataclass(frozen=True)
class Request:
    benchmark: str | Path | Definition
    strategy: str | type[Strategy]
    profile: str = "fast"
    order: int = 1
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    data_dir: Path | None = None


@dataclass(frozen=True)
class Plan:
    request: Request
    definition: Definition
    method: Method
    settings: Settings
    protocol: Protocol
    data: Dataset
    experiences: list[list[str]]
    budget: dict[str, int]
    """What every strategy gets, whatever this one's own defaults make of it."""
    changed: dict[str, Any]
    """The settings that differ from the profile's."""

    @property
    def config(self) -> dict[str, Any]:
        return {
            "benchmark": self.definition.name,
            "strategy": self.method.name,
            "profile": self.request.profile,
            "order": None if self.protocol.class_order else self.request.order,
            "seed": self.request.seed,
            **_values(self.settings, self.protocol),
            "class_order": [name for experience in self.experiences for name in experience],
        }

    def default_folder(self, root: Path = RUNS) -> Path:
        name = f"{self.request.profile}-order{self.request.order}-seed{self.request.seed}"
        if self.changed:
            name += "-" + hashlib.sha256(json.dumps(self.changed, sort_keys=True).encode()).hexdigest()[:8]
        return root.joinpath(*map(safe_name, (self.definition.name, self.method.name, name)))


def make_plan(request: Request) -> Plan:
    """Checks what is cheap first: torch and the data take seconds to load."""
    if request.seed < 0:
        raise UserError(f"seed {request.seed} is out of range; the nearest valid seed is 0")
    definition = find_benchmark(request.benchmark)
    definition.check_order(request.order)
    shared = definition.profile(request.profile)
    method = find_strategy(request.strategy)
    own = strategy_defaults(method.cls, request.profile, definition.image_size, definition.name)
    settings, protocol = resolve(method.cls.Settings, shared, own, request.settings)
    given = merge(shared, request.settings)
    common, _ = resolve(Settings, {key: given[key] for key in BUDGET if key in given})

    data = definition.load(request.data_dir)
    experiences = definition.experiences(data.classes, request.order, protocol.class_order)
    # A setting with no default has no usual value.
    fields = method.cls.Settings.model_fields
    required = {key: getattr(settings, key) for key, field in fields.items() if field.is_required()}
    usual = flatten(_values(*resolve(method.cls.Settings, required, shared, own)))
    values = flatten(_values(settings, protocol))
    changed = {key: value for key, value in values.items() if key in required or value != usual.get(key)}
    budget = {key: getattr(common, key) for key in BUDGET}
    return Plan(request, definition, method, settings, protocol, data, experiences, budget, changed)


def strategy_defaults(cls: type[Strategy], profile: str, image_size: int, benchmark: str = "") -> dict[str, Any]:
    names = [profile] if profile in PROFILES[image_size] else ["fast", profile]
    keys = [key for name in names for key in (name, f"{name}/{image_size}", f"{name}/{benchmark}")]
    return merge(*(cls.profiles.get(key, {}) for key in keys))


def choose_device(name: str) -> torch.device:
    import torch

    choices = ["auto", "cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    choices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in choices:
        raise unknown("device on this machine:", name, choices)
    return torch.device(name if name != "auto" else "cuda" if "cuda" in choices else "cpu")


def _values(settings: Settings, protocol: Protocol) -> dict[str, Any]:
    return settings.model_dump(mode="json") | protocol.model_dump(mode="json")
