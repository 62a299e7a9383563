"""The objects that a strategy holds, however deeply."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import cache
from io import IOBase
from logging import Logger
from pathlib import PurePath
from types import MemberDescriptorType, ModuleType
from typing import Any, TypeVar, cast
from weakref import ReferenceType

import numpy as np
import torch
from avalanche.benchmarks import CLExperience, CLScenario, CLStream
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.core import SupervisedPlugin
from avalanche.logging import BaseLogger
from avalanche.training.plugins import EvaluationPlugin
from avalanche.training.templates import BaseTemplate
from avalanche.training.templates.base_sgd import PeriodicEval
from torch import nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset
from torch.utils.hooks import RemovableHandle

from clgen_bench.data.stream import Benchmark

T = TypeVar("T")


class Observer(SupervisedPlugin):
    """A plugin that serves the suite and not the method, and so is no part of its state."""


PLAIN = (type(None), bool, int, float, str)
STREAMS = (Benchmark, CLExperience, CLScenario, CLStream)
_OUTPUT_LIBRARIES = ("matplotlib.", "mlflow.", "rich.", "torch.utils.tensorboard.", "tqdm.", "wandb.")
_ONLOOKERS = (BaseLogger, EvaluationPlugin, Logger, Observer, PeriodicEval)
_CONSTANT = (ReferenceType, RemovableHandle, ModuleType, PurePath, type, torch.device, torch.dtype, np.dtype)
_CLOSED = (*STREAMS, AvalancheDataset, BaseTemplate, DataLoader, Dataset, Enum, IOBase, Optimizer, torch.Tensor)
_MODULE_INTERNALS = {*vars(nn.Module()), "_compiled_call_impl"} - {"training"}
_TEMPLATE_INTERNALS = {
    *("experience", "_experiences", "adapted_dataset", "dataloader", "mbatch", "mb_output", "loss", "plugins"),
    *("is_training", "current_eval_stream", "_eval_streams", "_after_training_exp"),
}


def is_function(value: object) -> bool:
    return callable(value) and type(value).__module__ in ("builtins", "functools", "numpy")


def is_constant(value: object) -> bool:
    """Classes, loggers and the like, which hold nothing that was learnt."""
    return isinstance(value, _CONSTANT) or is_output(value)


def is_output(value: object) -> bool:
    """Loggers, progress bars and plots."""
    return isinstance(value, _ONLOOKERS) or type(value).__module__.startswith(_OUTPUT_LIBRARIES)


def attributes(value: object) -> dict[str, Any]:
    own = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        own = {name: item for name, item in own.items() if name not in _MODULE_INTERNALS}
        return {**value._parameters, **value._buffers, **value._modules, **own}
    if isinstance(value, BaseTemplate):
        plugins = (plugin for plugin in value.plugins if not is_constant(plugin))
        own = {name: item for name, item in own.items() if name not in _TEMPLATE_INTERNALS}
        return own | {f"plugins.{index}": plugin for index, plugin in enumerate(plugins)}
    return own | {name: getattr(value, name) for name in _slots(cast(Any, type(value))) if hasattr(value, name)}


@cache
def _slots(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def find(kind: type[T], values: Mapping[str, Any], not_inside: tuple[type, ...] = ()) -> dict[str, T]:
    """Each object of `kind` in or below `values`, by its shortest path."""
    found, seen = {}, set()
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
        elif isinstance(value, Mapping):
            waiting.extend((f"{path}.{key}", item) for key, item in value.items())
        elif not (isinstance(value, _CLOSED + not_inside) or is_constant(value) or is_function(value)):
            waiting.extend((f"{path}.{key}", item) for key, item in attributes(value).items())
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
