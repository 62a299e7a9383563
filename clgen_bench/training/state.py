"""Any object's state as plain data and tensors, and back into an object of the same build.

Restoring never makes an object of a class that the saved state names, so a state from a stranger runs no code.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from enum import Enum
from io import IOBase
from logging import Logger
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks import CLExperience
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.logging import BaseLogger
from pydantic import BaseModel
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from clgen_bench.data.images import ImageSet
from clgen_bench.errors import StrategyError

Node = Any
"""JSON: a plain value, or an object with one key that says what it stands for."""

_PLAIN = (type(None), bool, int, float, str)
_CONSTANT = (BaseModel, BaseLogger, Enum, Logger, ModuleType, PurePath, type, torch.device, torch.dtype, np.dtype)
_UNSAVABLE = (AvalancheDataset, CLExperience, DataLoader, Dataset, IOBase, Iterator)
_SEQUENCES: dict[str, type] = {kind.__name__: kind for kind in (torch.Size, list, tuple, set, frozenset, deque)}
_MODULE_INTERNALS = {*vars(nn.Module()), "_compiled_call_impl"}


@dataclass
class Snapshot:
    tree: Node
    tensors: dict[str, Tensor]
    """On the CPU, named by their paths from the root."""

    @property
    def size(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors.values())


def capture(values: Mapping[str, Any], skip: Iterable[object] = ()) -> Snapshot:
    """A copy of `values` and of all that they hold, but for the objects in `skip`."""
    writer = _Writer(skip)
    return Snapshot({name: writer.node(value, name) for name, value in values.items()}, writer.tensors)


def restore(snapshot: Snapshot, live: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """The captured values. Modules, optimisers and other objects are those of `live`, changed in place."""
    reader = _Reader(snapshot.tensors, device)
    return {name: reader.value(node, live.get(name), name) for name, node in snapshot.tree.items()}


def modules_in(values: Iterable[object]) -> list[nn.Module]:
    """Each module in `values`, or in the containers among them, with all its submodules."""
    found: dict[nn.Module, None] = {}
    for value in values:
        if isinstance(value, nn.Module):
            found |= dict.fromkeys(value.modules())
        elif isinstance(value, list | tuple | dict):
            found |= dict.fromkeys(modules_in(value.values() if isinstance(value, dict) else value))
    return list(found)


def _has_state_dict(value: object) -> bool:
    # A module's own state_dict misses its plain attributes, and cannot load into weights that have grown.
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict") and not isinstance(value, nn.Module)


def _attributes(value: object) -> dict[str, Any]:
    if isinstance(value, nn.Module):
        own = {name: item for name, item in vars(value).items() if name not in _MODULE_INTERNALS}
        return {**value._parameters, **value._buffers, **value._modules, **own}
    return dict(vars(value))


class _Writer:
    def __init__(self, skip: Iterable[object]) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.skipped = {id(value) for value in skip}
        self.paths: dict[int, tuple[str, object]] = {}  # holds each object, so that its id is not used again

    def node(self, value: Any, path: str) -> Node:
        if type(value) in _PLAIN:
            return value
        if id(value) in self.skipped or isinstance(value, _CONSTANT):
            return {"keep": None}
        if id(value) in self.paths:
            return {"same": self.paths[id(value)][0]}
        if not isinstance(value, tuple):
            self.paths[id(value)] = path, value
        return self._describe(value, path)

    def _store(self, tensor: Tensor, path: str) -> str:
        while path in self.tensors:
            path += "'"
        self.tensors[path] = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return path

    def _describe(self, value: Any, path: str) -> Node:
        if isinstance(value, Tensor):
            # The memory layout picks the kernels, and so the rounding.
            return {"tensor": [self._store(value, path), torch.empty_like(value, device="meta").stride(), value.is_cpu]}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return {"array": [self._store(torch.from_numpy(np.array(value)), path), isinstance(value, np.generic)]}
        if isinstance(value, ImageSet):
            return {"images": [self.node(value.images, f"{path}.images"), self.node(value.labels, f"{path}.labels")]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, torch.Generator | random.Random | np.random.Generator | np.random.RandomState):
            return {"random": self.node(_generator_state(value), path)}
        if _has_state_dict(value):
            return {"state_dict": self.node(value.state_dict(), path)}
        if isinstance(value, Mapping):
            items = value.items()
            return {"dict": [[self.node(key, f"{path}:"), self.node(item, f"{path}.{key}")] for key, item in items]}
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {name: [self.node(item, f"{path}.{index}") for index, item in enumerate(value)]}  # type: ignore[arg-type, var-annotated]
        if callable(value) and not isinstance(value, nn.Module) and _is_function(value):
            return {"keep": None}
        if isinstance(value, _UNSAVABLE) or not hasattr(value, "__dict__"):
            raise StrategyError(
                f"a checkpoint cannot hold {path}, a {type(value).__name__}; keep its content in tensors, "
                "or give the object that owns it state_dict and load_state_dict"
            )
        return {"object": {name: self.node(item, f"{path}.{name}") for name, item in _attributes(value).items()}}


def _is_function(value: object) -> bool:
    return type(value).__module__ in ("builtins", "functools", "numpy")


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


class _Reader:
    def __init__(self, tensors: dict[str, Tensor], device: torch.device) -> None:
        self.tensors, self.device = tensors, device
        self.values: dict[str, Any] = {}

    def value(self, node: Node, live: Any, path: str) -> Any:
        if not isinstance(node, dict):
            return node
        self.values[path] = live  # for an object that refers back to its owner
        ((kind, content),) = node.items()
        self.values[path] = self._rebuild(kind, content, live, path)
        return self.values[path]

    def _rebuild(self, kind: str, content: Any, live: Any, path: str) -> Any:
        match kind:
            case "keep":
                return live
            case "same":
                return self.values[content]
            case "tensor":
                return self._tensor(live, *content)
            case "array":
                array = self.tensors[content[0]].numpy().copy()
                return array[()] if content[1] else array
            case "images":
                images = self.value(content[0], getattr(live, "images", None), f"{path}.images")
                return ImageSet(images, self.value(content[1], getattr(live, "labels", None), f"{path}.labels"))
            case "range":
                return range(*content)
            case "dict":
                return self._dict(content, live, path)
        if kind in _SEQUENCES:
            return self._sequence(_SEQUENCES[kind], content, live, path)
        if type(live) in _PLAIN:
            raise StrategyError(
                f"a checkpoint cannot restore {path}, because the strategy makes it only on some data or steps; "
                "make it in build(), begin() or end()"
            )
        if kind == "random":
            _set_generator_state(live, self.value(content, None, path))
        elif kind == "state_dict":
            live.load_state_dict(self.value(content, live.state_dict(), path))
        else:
            self._object(content, live, path)
        return live

    def _tensor(self, live: Any, name: str, strides: list[int], on_cpu: bool) -> Tensor:
        saved = self.tensors[name]
        device = live.device if isinstance(live, Tensor) else "cpu" if on_cpu else self.device
        tensor = torch.empty_strided(saved.shape, strides, dtype=saved.dtype, device=device).copy_(saved)
        if isinstance(live, Tensor) and (isinstance(live, nn.Parameter) or (live.requires_grad and live.is_leaf)):
            live.data, live.grad = tensor, None  # optimisers hold the parameter itself
            return live
        return tensor

    def _dict(self, pairs: list[list[Node]], live: Any, path: str) -> Any:
        items = {}
        for key_node, node in pairs:
            key = self.value(key_node, None, f"{path}:")
            items[key] = self.value(node, live.get(key) if isinstance(live, Mapping) else None, f"{path}.{key}")
        if not isinstance(live, MutableMapping):
            return items
        live.clear()  # in place, so that a defaultdict stays one
        for key, item in items.items():
            live[key] = item
        return live

    def _sequence(self, kind: type, nodes: list[Node], live: Any, path: str) -> Any:
        before = dict(enumerate(live)) if isinstance(live, list | tuple | deque) else {}
        items = [self.value(node, before.get(index), f"{path}.{index}") for index, node in enumerate(nodes)]
        if isinstance(live, list | deque) and isinstance(live, kind):
            live.clear()
            live.extend(items)
            return live
        return live._make(items) if kind is tuple and hasattr(live, "_make") else kind(items)

    def _object(self, nodes: dict[str, Node], live: Any, path: str) -> None:
        before = _attributes(live)
        for name in before.keys() - nodes.keys():
            if isinstance(before[name], Tensor | nn.Module):
                raise StrategyError(f"the saved state has no {path}.{name}; was it made by other code or settings?")
        for name, node in nodes.items():
            value = self.value(node, before.get(name), f"{path}.{name}")
            if name not in before or value is not before[name]:
                (setattr if isinstance(live, nn.Module) else object.__setattr__)(live, name, value)
