"""The objects that a strategy holds, however deeply."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from io import IOBase
from logging import Logger
from pathlib import PurePath
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from avalanche.benchmarks import CLExperience
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.logging import BaseLogger
from avalanche.training.templates import BaseTemplate
from pydantic import BaseModel
from torch import nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

T = TypeVar("T")

PLAIN = (type(None), bool, int, float, str)
UNSAVABLE = (AvalancheDataset, CLExperience, DataLoader, Dataset, IOBase, Iterator)
_CONSTANT = (BaseModel, BaseLogger, Logger, ModuleType, PurePath, type, torch.device, torch.dtype, np.dtype)
_MODULE_INTERNALS = {*vars(nn.Module()), "_compiled_call_impl"} - {"training"}


def is_constant(value: object) -> bool:
    """Settings, functions and the like, which a fresh strategy has already."""
    function = callable(value) and type(value).__module__ in ("builtins", "functools", "numpy")
    return function or isinstance(value, _CONSTANT)


def attributes(value: object) -> dict[str, Any]:
    if isinstance(value, nn.Module):
        own = {name: item for name, item in vars(value).items() if name not in _MODULE_INTERNALS}
        return {**value._parameters, **value._buffers, **value._modules, **own}
    return dict(vars(value))


def find(kind: type[T], values: Mapping[str, Any], not_inside: tuple[type, ...] = ()) -> dict[str, T]:
    """Each object of `kind` in or below `values`, by its shortest path."""
    found, seen = {}, set()
    closed = (BaseTemplate, Optimizer, Enum, torch.Tensor, *UNSAVABLE, *not_inside)
    waiting = deque(values.items())
    while waiting:
        path, value = waiting.popleft()
        if type(value) in PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, kind):
            found[path] = value
        if isinstance(value, list | tuple | deque):
            waiting.extend((f"{path}.{index}", item) for index, item in enumerate(value) if type(item) not in PLAIN)
        elif isinstance(value, Mapping) or not (isinstance(value, closed) or is_constant(value)):
            inner = value if isinstance(value, Mapping) else attributes(value) if hasattr(value, "__dict__") else {}
            waiting.extend((f"{path}.{key}", item) for key, item in inner.items())
    return found


def modules_in(*values: object, not_inside: tuple[type, ...] = ()) -> list[nn.Module]:
    return list(find(nn.Module, {"": values}, not_inside).values())


@contextmanager
def evaluating(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Eval mode without gradients. Each module then gets its own mode back."""
    modes = [module.training for module in modules]
    for module in modules:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode
