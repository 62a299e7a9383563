"""The classes and functions that a saved state may name.

Nothing is imported for it, and it gets only the strategy's own code and what networks and buffers are made of.
"""

import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import nn

from clgen_bench.checkpoints.snapshot import name_of
from clgen_bench.config.code import is_own

_BUILDING_BLOCKS = (
    *("torch.nn.", "torch.optim.", "torch.utils.data.", "torchvision.transforms.", "sklearn."),
    *("avalanche.training.", "avalanche.models.", "avalanche.benchmarks.utils.", "avalanche.evaluation."),
    *("clgen_bench.nets.", "clgen_bench.plugins.", "clgen_bench.data.images.", "clgen_bench.config.settings."),
)
_CONTAINERS = (dict, list, set, int, float, OrderedDict, Counter, defaultdict, SimpleNamespace)


class Names:
    def __init__(self, code: Iterable[Any]) -> None:
        """`code` has the classes and functions of the strategy and of what it holds."""
        self.known: dict[str, list[Any]] = defaultdict(list)
        for each in dict.fromkeys([*code, *_CONTAINERS]):
            self.known[_local(name_of(each))].append(each)
            if isinstance(each, type) and each.__name__ != each.__qualname__:
                self.known[each.__name__].append(each)

    def find(self, name: str) -> Any:
        """None if there is no such name. A user's module is named after its path, so that may have changed."""
        module, _, local = name.rpartition(":")
        candidates = self.known.get(local, [])
        exact = [each for each in candidates if each.__module__ == module]
        moved = [each for each in candidates if not module or (is_own(module) and is_own(each.__module__))]
        found = next(iter(exact), None) or _building_block(module, local) or next(iter(moved), None)
        return None if hasattr(found, "__del__") else found


def same_name(value: Any, name: str) -> bool:
    module, _, local = name.rpartition(":")
    if not module and isinstance(value, type):
        return value.__name__ == local
    here = name_of(value)
    return here == name or (_local(here) == local and is_own(module) and is_own(here.partition(":")[0]))


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _building_block(module: str, local: str) -> Any:
    if local.startswith("_VariableFunctionsClass."):
        return getattr(torch._C._VariableFunctions, local.partition(".")[2], None)
    found: Any = sys.modules.get(module)
    for part in local.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, nn.Module):
        return found
    defined_there = getattr(found, "__module__", None) == module
    trusted = isinstance(found, type | FunctionType) and _is_building_block(found)
    return found if defined_there and (trusted or module == "torch._C._nn") else None


def code_of(cls: type) -> list[Any]:
    """The classes and functions that a strategy's modules define, and those of the user's modules that they import."""
    waiting = [sys.modules[base.__module__] for base in cls.__mro__ if base.__module__ in sys.modules]
    found: list[Any] = [*cls.__mro__]
    for module in waiting:  # grows by the modules that these use
        for value in list(vars(module).values()) if _is_strategys(module.__name__) else []:
            home = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
            if home and home not in waiting:
                waiting.append(home)
            if isinstance(value, type | FunctionType) and (home is module or _is_building_block(value)):
                found.append(value)
    for value in found:  # grows by methods and inner classes
        if isinstance(value, type) and _is_strategys(value.__module__):
            found += [
                each for each in vars(value).values() if isinstance(each, type | FunctionType) and each not in found
            ]
    return found


def _is_strategys(module: str) -> bool:
    return module.startswith("clgen_strategies.") or is_own(module)


def _is_building_block(value: Any) -> bool:
    return f"{value.__module__}.".startswith(_BUILDING_BLOCKS)
