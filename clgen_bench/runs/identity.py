"""Which code a strategy is: all of the user's own that it reaches, with the values that this code reads.

It follows the objects that are loaded, not the files on disk, so it also holds for notebooks and factories.
"""

import dataclasses
import sys
from types import ModuleType

from clgen_bench.errors import StrategyError
from clgen_bench.runs.functions import (
    source_of,
)
from clgen_bench.runs.outline import CodeId
from clgen_bench.runs.walk import Walk
from clgen_bench.store.syntax import digest, fingerprint, parsed


@dataclasses.dataclass(frozen=True)
class Code(CodeId):
    values: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    networks: tuple[tuple[type, "Code"], ...] = dataclasses.field(default=(), repr=False)
    """The run's backbone and generator. Their digests are in their names, and so in the run's settings."""

    @classmethod
    def of(cls, strategy: type) -> "Code":
        walk = Walk(strategy)
        if not walk.parts:
            return cls(None, None, None, walk.unknown, walk.values)
        alone = walk.has_all_text and len(walk.modules) == 1 and "<locals>" not in strategy.__qualname__
        source = file_text(strategy) if alone and not walk.unknown else None
        listing = "\n".join(part.text for part in walk.parts)
        keys = digest([part.key for part in walk.parts])
        return cls(keys, listing, source and fingerprint(parsed(source)), walk.unknown, walk.values)

    def with_networks(self, classes: list[type]) -> "Code":
        networks = tuple((cls, Code.of(cls)) for cls in classes)
        unknown = self.unknown or next((code.unknown for _, code in networks if code.unknown), None)
        return dataclasses.replace(self, networks=networks, unknown=unknown)

    def require_unchanged(self, strategy: type) -> None:
        """What training has changed outside the strategy's attributes is state that nobody saves or counts."""
        for cls, code in self.networks:
            code.require_unchanged(cls)
        now = Walk(strategy).values
        for place in self.values | now:
            if self.values.get(place) != now.get(place):
                raise StrategyError(
                    f"training changed {place}, which no checkpoint saves and state_bytes does not count; "
                    "keep it in an attribute that build() makes"
                )


def file_text(cls: type) -> str | None:
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    return source_of(namespace["__file__"], namespace) or None if namespace.get("__file__") else None


def built_in_digest(module: ModuleType) -> str:
    return digest([part.key for part in Walk(module, inside=module.__name__).parts])
