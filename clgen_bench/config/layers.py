"""The one place where settings are layered: profile, benchmark, the strategy's own defaults, and the user's."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clgen_bench.config.parsing import dotted_fields, flatten, merge, validate
from clgen_bench.config.profiles import MIRRORED, PROFILES, nearest_size
from clgen_bench.config.protocol import Protocol
from clgen_bench.config.settings import BUDGET, IDENTITY, Settings, redefines
from clgen_bench.errors import StrategyError, unknown

Layer = Mapping[str, Any]


@dataclass(frozen=True)
class Profile:
    name: str
    image_size: int | tuple[int, int]
    benchmark: str
    values: Layer
    """What all strategies get."""
    mirror: bool = False
    """The benchmark's images keep their classes when mirrored."""

    @classmethod
    def of_size(cls, name: str, image_size: int | tuple[int, int]) -> "Profile":
        profiles = PROFILES[nearest_size(image_size)]
        if name not in profiles:
            raise unknown("profile", name, profiles)
        return cls(name, image_size, "", profiles[name])

    @property
    def size_names(self) -> list[str]:
        """The nearest of 28, 32 and 64, and then the size itself, as in 96 or 48x96."""
        sides = [self.image_size] if isinstance(self.image_size, int) else dict.fromkeys(self.image_size)
        return [str(nearest_size(self.image_size)), "x".join(map(str, sides))]


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    protocol: Protocol
    budget: dict[str, int]
    """What every strategy gets, whatever this one's own defaults make of it."""
    changed: dict[str, Any]
    """The settings that differ from the profile's."""

    @property
    def values(self) -> dict[str, Any]:
        return _dumped(self.settings, self.protocol)


def configure(settings_type: type[Settings], own: Mapping[str, Layer], profile: Profile, given: Layer) -> Configuration:
    usual = _usual(settings_type, own, profile)
    settings, protocol = resolve(settings_type, usual, given)

    shared = merge(profile.values, given)
    common, _ = resolve(
        Settings, {key: shared[key] for key in BUDGET if key in shared and not redefines(settings_type, key)}
    )
    # A setting with no default has no usual value.
    required = {key: getattr(settings, key) for key, field in settings_type.model_fields.items() if field.is_required()}
    before, after = flatten(_dumped(*resolve(settings_type, required, usual))), flatten(_dumped(settings, protocol))
    changed = {key: value for key, value in after.items() if key in required or value != before.get(key)}
    return Configuration(settings, protocol, {key: getattr(common, key) for key in BUDGET}, changed)


def usual_values(settings_type: type[Settings], own: Mapping[str, Layer], profile: Profile) -> dict[str, Any]:
    """Dotted, and without the settings that have no default."""
    defaults = (model.model_construct().model_dump(mode="json", warnings=False) for model in (settings_type, Protocol))
    return json.loads(json.dumps(flatten(merge(*defaults, _usual(settings_type, own, profile)))))


def _usual(settings_type: type[Settings], own: Mapping[str, Layer], profile: Profile) -> dict[str, Any]:
    """`own` has the strategy's defaults, under keys such as "fast", "fast/32", "fast/mirror" and "fast/svhn-2cls"."""
    size = nearest_size(profile.image_size)
    names = [profile.name] if profile.name in PROFILES[size] else ["fast", profile.name]
    flips = profile.mirror and (size, names[0]) in MIRRORED and not redefines(settings_type, "flip")
    endings = ["", *(f"/{part}" for part in (*profile.size_names, *["mirror"] * profile.mirror, profile.benchmark))]
    keys = [name + ending for name in names for ending in endings]
    own = {key.casefold(): layer for key, layer in own.items()}
    return merge({"flip": True} if flips else {}, profile.values, *(own.get(key.casefold(), {}) for key in keys))


def resolve(settings_type: type[Settings], *layers: Layer) -> tuple[Settings, Protocol]:
    """Merge the layers, and hand each key to the model that owns it."""
    if taken := settings_type.model_fields.keys() & {*Protocol.model_fields, *IDENTITY}:
        raise StrategyError(f"a strategy's setting cannot be called {min(taken)!r}: the run uses that name")
    values = merge(*layers)
    known = dotted_fields(settings_type) | dotted_fields(Protocol)
    for key in flatten(values):
        if not any(key == name or key.startswith(f"{name}.") for name in known):
            raise unknown("setting", key, known)
    own = {key: value for key, value in values.items() if key in settings_type.model_fields}
    return validate(settings_type, own), validate(Protocol, {key: values[key] for key in values.keys() - own.keys()})


def _dumped(settings: Settings, protocol: Protocol) -> dict[str, Any]:
    return settings.model_dump(mode="json") | protocol.model_dump(mode="json")
