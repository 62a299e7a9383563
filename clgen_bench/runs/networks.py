"""From what a user typed for a network to the name that its run carries, and back."""

import inspect
from collections.abc import Mapping

from clgen_bench.config.code import SOURCE, forget_files, showing_errors
from clgen_bench.config.networks import NETWORKS, TIMM, class_of, register
from clgen_bench.config.settings import Settings, shared_value
from clgen_bench.errors import UserError
from clgen_bench.runs.identity import Code

_DIGITS = 8


def network_names(references: Mapping[str, str | type], strategy: type) -> dict[str, str]:
    """Such as `resnet18`, or `Tiny@3fa9c1d2` for a user's class, wherever its file lies."""
    named = {kind: each for kind, each in references.items() if not _is_timm(kind, each)}
    # The strategy's file, if it has one, has just been read afresh, and what it imported must stay.
    if any(".py:" in str(each) for each in named.values()) and not hasattr(inspect.getmodule(strategy), SOURCE):
        forget_files()
    names = {kind: str(each) for kind, each in references.items()}
    for kind, reference in named.items():
        name, cls, _ = NETWORKS[kind].find(reference, afresh=False)
        with showing_errors():
            digest = Code.of(cls).digest
        names[kind] = f"{name}@{digest[:_DIGITS]}" if digest else name
        register(kind, names[kind], cls)
    return names


def network_classes(settings: Settings) -> list[type]:
    names = {kind: shared_value(settings, kind) for kind in NETWORKS}
    return [class_of(kind, name) for kind, name in names.items() if not _is_timm(kind, name)]


def require_networks(settings: Settings, given: Mapping[str, str | type | None], strategy: type) -> None:
    """Those of a stored run. The folder may be a stranger's, so its word can only choose among what is installed."""
    references: dict[str, str | type] = {}
    for kind, registry in NETWORKS.items():
        bare = shared_value(settings, kind).partition("@")[0]
        if not (given[kind] or _is_timm(kind, bare) or bare in registry.installed()):
            raise UserError(f"this run's {kind} {bare!r} is not installed; name it with --{kind} FILE.py:CLASS")
        references[kind] = given[kind] or bare
    for kind, found in network_names(references, strategy).items():
        if found != (name := shared_value(settings, kind)):
            other = "another version of its code" if found.partition("@")[0] == name.partition("@")[0] else "another"
            raise UserError(f"this run was made with the {kind} {name}, and {found} is {other}")


def _is_timm(kind: str, reference: str | type) -> bool:
    return kind == "backbone" and isinstance(reference, str) and reference.startswith(TIMM)
