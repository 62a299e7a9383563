"""Any object's state as plain data and tensors, and back into an object of the same build.

Restoring imports nothing and calls no constructor that the saved state names, so a stranger's state runs no code.
"""

from __future__ import annotations

import copy
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clgen_bench.checkpoints.graph import PLAIN, UNSAVABLE, attributes, find, is_constant
from clgen_bench.data.images import ImageSet
from clgen_bench.errors import StrategyError

Node = Any
"""JSON: a plain value, or [kind, content, the name of the value's class]."""

_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (torch.Size, list, tuple, set, frozenset)}
_BLANKS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, SimpleNamespace)}


@dataclass
class Snapshot:
    tree: dict[str, Node]
    tensors: dict[str, Tensor]
    """On the CPU, named by their paths from the root."""

    @property
    def size(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors.values())


def capture(values: Mapping[str, Any], skip: Iterable[object] = ()) -> Snapshot:
    """A copy of `values` and of all that they hold, but for the objects in `skip`."""
    writer = _Writer(skip)
    return Snapshot({name: writer.node(value, name) for name, value in values.items()}, writer.tensors)


def restore(
    snapshot: Snapshot, live: Mapping[str, Any], device: torch.device, classes: Iterable[type] = ()
) -> dict[str, Any]:
    """The captured values. Objects are those of `live`, changed in place.

    One that `live` lacks is a copy of another of its class there, or a blank of one of `classes`.
    """
    reader = _Reader(snapshot.tensors, device, live, classes)
    return {name: reader.value(node, live.get(name), name) for name, node in snapshot.tree.items()}


def _has_state_dict(value: object) -> bool:
    # A module's own state_dict misses its plain attributes, and cannot load into weights that have grown.
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict") and not isinstance(value, nn.Module)


class _Writer:
    def __init__(self, skip: Iterable[object]) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.skipped = {id(value) for value in skip}
        self.paths: dict[int, tuple[str, object]] = {}  # holds each object, so that its id is not used again

    def node(self, value: Any, path: str) -> Node:
        if type(value) in PLAIN:
            return value
        if id(value) in self.skipped or is_constant(value):
            return ["keep", None, ""]
        if id(value) in self.paths:
            return ["same", self.paths[id(value)][0], ""]
        if not isinstance(value, tuple):
            self.paths[id(value)] = path, value
        return [*self._describe(value, path), type(value).__name__]

    def _store(self, tensor: Tensor, path: str) -> str:
        while path in self.tensors:
            path += "'"
        self.tensors[path] = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return path

    def _items(self, values: Iterable[Any], path: str) -> list[Node]:
        return [self.node(item, f"{path}.{index}") for index, item in enumerate(values)]

    def _describe(self, value: Any, path: str) -> tuple[str, Any]:
        if isinstance(value, Tensor):
            strides = torch.empty_like(value, device="meta").stride()  # they pick the kernels, and so the rounding
            return "tensor", [self._store(value, path), strides, value.is_cpu, value.requires_grad and value.is_leaf]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return "array", self._store(torch.from_numpy(np.array(value)), path)
        if isinstance(value, ImageSet):  # never changed in place, since others may hold the same one
            return "images", [self.node(value.images, f"{path}.images"), self.node(value.labels, f"{path}.labels")]
        if isinstance(value, Enum):
            return "enum", value.name
        if isinstance(value, range):
            return "range", [value.start, value.stop, value.step]
        if isinstance(value, torch.Generator | random.Random | np.random.Generator | np.random.RandomState):
            return "random", self.node(_generator_state(value), path)
        if _has_state_dict(value):
            return "state_dict", self.node(value.state_dict(), path)
        if isinstance(value, Mapping):
            return "dict", [
                [self.node(key, f"{path}:"), self.node(item, f"{path}.{key}")] for key, item in value.items()
            ]
        if isinstance(value, deque):
            return "deque", [self._items(value, path), value.maxlen]
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return name, self._items(value, path)
        if isinstance(value, UNSAVABLE) or not hasattr(value, "__dict__"):
            raise StrategyError(
                f"a checkpoint cannot hold {path}, a {type(value).__name__}; keep its content in tensors, "
                "or give the object that owns it state_dict and load_state_dict"
            )
        return "object", {name: self.node(item, f"{path}.{name}") for name, item in attributes(value).items()}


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
    def __init__(
        self, tensors: dict[str, Tensor], device: torch.device, live: Mapping[str, Any], classes: Iterable[type]
    ) -> None:
        self.tensors, self.device = tensors, device
        self.examples = list(find(object, live).values())
        self.classes: dict[str, Any] = {cls.__name__: cls for cls in (*classes, *map(type, self.examples))}
        self.values: dict[str, Any] = {}

    def value(self, node: Node, live: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, content, class_name = node
        if kind in ("object", "dict", "random", "state_dict") and type(live).__name__ != class_name:
            live = self._substitute(kind, content, class_name, live, path)
        self.values[path] = live  # for an object that refers back to its owner
        self.values[path] = self._rebuild(kind, content, class_name, live, path)
        return self.values[path]

    def _substitute(self, kind: str, content: Any, class_name: str, live: Any, path: str) -> Any:
        if class_name in _BLANKS:
            return _BLANKS[class_name]()
        for example in self.examples:
            if type(example).__name__ == class_name and (
                kind != "object" or attributes(example).keys() == content.keys()
            ):
                return copy.deepcopy(example)
        if kind == "object" and class_name in self.classes:
            blank = object.__new__(self.classes[class_name])
            if isinstance(blank, nn.Module):
                nn.Module.__init__(blank)
            return blank
        if type(live) in PLAIN:
            raise self._unbuildable(class_name, path)
        return live  # its class has been renamed since

    def _class(self, name: str, base: type, path: str) -> Any:
        if not issubclass(self.classes.get(name, object), base):
            raise self._unbuildable(name, path)
        return self.classes[name]

    def _unbuildable(self, class_name: str, path: str) -> StrategyError:
        return StrategyError(
            f"a checkpoint cannot restore {path}, a {class_name}; make it in build(), begin() or end()"
        )

    def _rebuild(self, kind: str, content: Any, class_name: str, live: Any, path: str) -> Any:
        match kind:
            case "same":
                return self.values[content]
            case "tensor":
                return self._tensor(live, class_name, *content)
            case "array":
                array = self.tensors[content].numpy().copy()
                return array if class_name == "ndarray" else array[()]
            case "images":
                images = self.value(content[0], getattr(live, "images", None), f"{path}.images")
                return ImageSet(images, self.value(content[1], getattr(live, "labels", None), f"{path}.labels"))
            case "enum":
                return self._class(class_name, Enum, path)[content]
            case "range":
                return range(*content)
            case "deque":
                return deque(self._items(content[0], live, path), content[1])
            case "tuple" if class_name != "tuple":
                return tuple.__new__(self._class(class_name, tuple, path), self._items(content, live, path))
            case "list" if isinstance(live, list):
                live[:] = self._items(content, live, path)
            case _ if kind in _SEQUENCES:
                return _SEQUENCES[kind](self._items(content, live, path))
            case "dict":
                return self._dict(content, live, path)
            case "random":
                _set_generator_state(live, self.value(content, None, path))
            case "state_dict":
                live.load_state_dict(self.value(content, live.state_dict(), path))
            case "object":
                self._object(content, live, path)
        return live

    def _tensor(self, live: Any, class_name: str, name: str, strides: list[int], on_cpu: bool, learns: bool) -> Tensor:
        saved = self.tensors[name]
        device = self.device if not on_cpu else live.device if isinstance(live, Tensor) else "cpu"
        tensor = torch.empty_strided(saved.shape, strides, dtype=saved.dtype, device=device).copy_(saved)
        if isinstance(live, Tensor) and (isinstance(live, nn.Parameter) or (live.requires_grad and live.is_leaf)):
            live.data, live.grad = tensor, None  # optimisers hold the parameter itself
            return live.requires_grad_(learns)
        return nn.Parameter(tensor, learns) if class_name == "Parameter" else tensor.requires_grad_(learns)

    def _items(self, nodes: list[Node], live: Any, path: str) -> list[Any]:
        before = dict(enumerate(live)) if isinstance(live, list | tuple | deque) else {}
        return [self.value(node, before.get(index), f"{path}.{index}") for index, node in enumerate(nodes)]

    def _dict(self, pairs: list[list[Node]], live: Any, path: str) -> Any:
        items = {}
        for key_node, node in pairs:
            key = self.value(key_node, None, f"{path}:")
            fills_itself = isinstance(live, defaultdict) and live.default_factory
            items[key] = self.value(node, live[key] if fills_itself else live.get(key), f"{path}.{key}")
        if not isinstance(live, MutableMapping):
            return items
        live.clear()
        for key, item in items.items():
            live[key] = item
        return live

    def _object(self, nodes: dict[str, Node], live: Any, path: str) -> None:
        before = attributes(live)
        for name in before.keys() - nodes.keys():
            if isinstance(before[name], Tensor | nn.Module):
                raise StrategyError(f"the saved state has no {path}.{name}; was it made by other code or settings?")
        for name, node in nodes.items():
            value = self.value(node, before.get(name), f"{path}.{name}")
            if name not in before or value is not before[name]:
                (setattr if isinstance(live, nn.Module) else object.__setattr__)(live, name, value)
