"""Any object's state as plain data and tensors."""

from __future__ import annotations

import inspect
import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from io import IOBase
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset
from avalanche.core import BasePlugin
from avalanche.training.templates import BaseTemplate
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from clgen_bench.checkpoints import datasets
from clgen_bench.checkpoints.graph import PLAIN, STREAMS, attributes, is_constant, is_function
from clgen_bench.checkpoints.snapshot import (
    BUFFERS,
    GRADIENT,
    HOOKS,
    SEQUENCES,
    Node,
    Snapshot,
    hooks_of,
    key_name,
    name_of,
)
from clgen_bench.data.images import ImageSet
from clgen_bench.errors import StrategyError
from clgen_bench.nets.chosen import Backbone

RANDOM = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)
_SETTING_BYTES = 64
"""An attribute with no more plain data than this is a setting or a counter, such as a kernel's size."""
_NARROW = {"b": (), "i": ("u1", "i2", "i4"), "f": ("f4",)}
_PACKED = 64
"""A list of so many numbers is stored as a tensor."""


def capture(
    values: Mapping[str, Any], given: Mapping[str, object] | None = None, strict: bool = True, gradients: bool = False
) -> Snapshot:
    """A copy of `values` and of all that they hold. The objects in `given` are only named.

    Unless it is `strict`, it passes over what cannot be saved, and serves only to be counted.
    """
    writer = _Writer(given or {}, strict, gradients)
    tree = {name: writer.attribute(value, name) for name, value in values.items()}
    return Snapshot(tree, writer.tensors, 2, writer.hooks, writer.attached, size=writer.size, frozen=writer.frozen)


def constant_name(value: Any) -> str:
    if isinstance(value, type):
        return name_of(value)
    return str(value) if isinstance(value, PurePath | torch.dtype | torch.device | np.dtype) else ""


def cells_of(function: FunctionType) -> dict[str, Any]:
    """The variables that a function made inside another has closed over."""
    inner = "<locals>" in function.__qualname__
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)) if inner else {}


class _Writer:
    def __init__(self, given: Mapping[str, object], strict: bool, gradients: bool) -> None:
        self.gradients = gradients
        self.attached: dict[str, dict[str, Node]] = {}
        self.given, self.strict = {id(value): name for name, value in given.items()}, strict
        self.tensors: dict[str, Tensor] = {}
        self.hooks: dict[str, int] = {}
        self.frozen: list[str] = []
        self.paths: dict[int, tuple[str, object]] = {}  # holds each object, so that its id is not used again
        self.images: set[bytes] = set()
        self.size = self.plain_size = 0

    def attribute(self, value: Any, path: str) -> Node:
        """Of a strategy, a module or a plugin."""
        outer, self.plain_size = self.plain_size, 0
        node = self.node(value, path)
        self.size += self.plain_size if self.plain_size > _SETTING_BYTES else 0
        self.plain_size = outer
        return node

    def node(self, value: Any, path: str) -> Node:
        if isinstance(value, PLAIN) and not isinstance(value, Enum | np.generic):
            self.plain_size += _plain_size(value)
            return value
        if id(value) in self.given:
            return ["given", self.given[id(value)], ""]
        if is_constant(value):
            return ["constant", constant_name(value), name_of(type(value))]
        if id(value) in self.paths:
            return ["same", self.paths[id(value)][0], ""]
        if not isinstance(value, tuple):
            self.paths[id(value)] = path, value
        before = len(self.tensors)
        node = [*self._describe(value, path), name_of(type(value))]
        if isinstance(value, Backbone) and value.frozen:
            self.frozen += list(self.tensors)[before:]
        own = vars(value) if isinstance(value, Tensor) else {}
        attached = {name: item for name, item in own.items() if not name.startswith("_")}
        if self.gradients and isinstance(value, Tensor) and value.is_leaf and value.grad is not None:
            attached[GRADIENT] = value.grad  # some add theirs up over several steps
        if hooks := hooks_of(value):
            self.hooks[path], attached[HOOKS] = len(hooks), hooks
        if attached:
            self.attached[path] = self._named(attached, path)
        return node

    def _store(self, tensor: Tensor, path: str, size: int | None = None) -> str:
        while path in self.tensors:
            path += "'"
        self.tensors[path] = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        self.size += tensor.nbytes if size is None else size
        return path

    def _items(self, values: Iterable[Any], path: str) -> list[Node]:
        return [self.node(item, f"{path}.{index}") for index, item in enumerate(values)]

    def _named(self, values: Mapping[str, Any], path: str) -> dict[str, Node]:
        return {name: self.node(item, f"{path}.{name}") for name, item in values.items()}

    def _describe(self, value: Any, path: str) -> tuple[str, Any]:
        if isinstance(value, Tensor):
            strides = torch.empty_like(value, device="meta").stride()  # they pick the kernels, and so the rounding
            return "tensor", [self._store(value, path), strides, value.is_cpu, value.requires_grad and value.is_leaf]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return "array", self._store(torch.from_numpy(np.array(value)), path)
        if isinstance(value, bytes | bytearray):
            return "bytes", self._store(torch.from_numpy(np.frombuffer(value, np.uint8).copy()), path)
        if type(value) is list and (numbers := _packed(value)) is not None:
            return "numbers", self._store(torch.from_numpy(numbers), path)
        if isinstance(value, ImageSet):  # never changed in place, since others may hold the same one
            return "images", [self.node(value.images, f"{path}.images"), self.node(value.labels, f"{path}.labels")]
        if isinstance(value, AvalancheDataset):
            return self._dataset(value, path)
        if isinstance(value, Enum):
            return "enum", value.name
        if isinstance(value, range):
            return "range", [value.start, value.stop, value.step]
        if isinstance(value, RANDOM):
            return "random", self._uncounted(_generator_state(value), path)
        if isinstance(value, Optimizer):
            groups = [list(group["params"]) for group in value.param_groups]
            state = value.state_dict()
            options = self._uncounted([state["param_groups"], value.defaults], f"{path}.options")
            return "optimizer", [
                self.node(groups, f"{path}.groups"),
                self.node(state["state"], f"{path}.state"),
                options,
            ]
        if _has_state_dict(value):
            return "state_dict", self.node(value.state_dict(), path)
        if isinstance(value, Mapping):
            pairs = [
                [self.node(key, f"{path}:{index}"), self.node(item, f"{path}.{key_name(key, index)}")]
                for index, (key, item) in enumerate(value.items())
            ]
            if isinstance(value, defaultdict):
                return "defaultdict", [pairs, self.node(value.default_factory, f"{path}.default_factory")]
            return "dict", pairs
        if isinstance(value, deque):
            return "deque", [self._items(value, path), value.maxlen]
        for name, kind in SEQUENCES.items():
            if isinstance(value, kind):
                return name, self._items(value, path)
        if is_function(value):
            return self._function(value, path)
        if isinstance(value, GeneratorType) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED:
            name = f"{value.gi_frame.f_globals['__name__']}:{value.__qualname__}"  # type: ignore[union-attr]
            return "generator", [name, self._named(inspect.getgeneratorlocals(value), path)]
        if isinstance(value, (*STREAMS, IOBase, Iterator)) or not is_its_attributes(value):
            return self._unsavable(f"{path}, a {type(value).__name__}")
        write = self.attribute if isinstance(value, nn.Module | BasePlugin | BaseTemplate) else self.node
        nodes = {name: write(item, f"{path}.{name}") for name, item in attributes(value).items()}
        if isinstance(value, nn.Module) and value._buffers:
            nodes[BUFFERS] = [
                "buffers",
                {name: name not in value._non_persistent_buffers_set for name in value._buffers},
                "",
            ]
        return "object", nodes

    def _uncounted(self, value: Any, path: str) -> Node:
        sizes = self.size, self.plain_size
        node = self.node(value, path)
        self.size, self.plain_size = sizes
        return node

    def _function(self, value: Any, path: str) -> tuple[str, Any]:
        if isinstance(value, MethodType):
            return "method", [name_of(value.__func__), self.node(value.__self__, f"{path}.__self__")]
        if isinstance(value, partial):
            return "partial", self._items((value.func, value.args, value.keywords), path)
        held = {}
        if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
            for name, cell in cells_of(value).items():
                with suppress(ValueError):  # not assigned yet
                    if not isinstance(cell.cell_contents, (*STREAMS, IOBase)):
                        held[name] = cell.cell_contents
            held |= {"__defaults__": value.__defaults__} if value.__defaults__ else {}
        return "function", [name_of(value), self._named(held, path)]

    def _dataset(self, value: AvalancheDataset, path: str) -> tuple[str, Any]:
        """Avalanche's buffers are views of a whole dataset. What counts is the images that they show, each once."""
        if (content := datasets.unpacked(value)) is None:
            return self._unsavable(f"{path}, a dataset with random transforms or without (image, label) items")
        if not content:
            return "dataset", None
        data, extras = content
        images = [image.numpy().tobytes() for image in data.images]
        new = sum(image not in self.images for image in images)
        self.images.update(images)
        stored = [
            self._store(tensor, f"{path}.{name}", tensor.nbytes * new // len(data))
            for name, tensor in vars(data).items()
        ]
        own = {name: extra for name, extra in extras.items() if name not in datasets.LABELS}
        labels = self._uncounted({name: extras[name] for name in extras if name not in own}, f"{path}.targets")
        return "dataset", [*stored, list(extras), labels, self.node(own, f"{path}.extras")]

    def _unsavable(self, what: str) -> tuple[str, Any]:
        if self.strict:
            raise StrategyError(
                f"a checkpoint cannot hold {what}; keep its content in tensors, "
                "or give the object that owns it state_dict and load_state_dict"
            )
        return "keep", None


def _has_state_dict(value: object) -> bool:
    # A module's own misses its plain attributes and cannot load into grown weights. A scheduler's misses its optimiser.
    own = hasattr(value, "state_dict") and hasattr(value, "load_state_dict")
    return own and not isinstance(value, nn.Module | LRScheduler)


def is_its_attributes(value: object) -> bool:
    """Not so if a class written in C keeps a part of it."""
    makers = (vars(base).get("__new__") for base in type(value).__mro__ if base not in (object, SimpleNamespace))
    has_any = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return has_any and not any(isinstance(maker, BuiltinFunctionType) for maker in makers)


def _plain_size(value: Any) -> int:
    """In the smallest type that holds it exactly."""
    if isinstance(value, float):
        return 4 if abs(value) < 1e38 and float(np.float32(value)) == value else 8
    if isinstance(value, int):
        return max(1, -(-(value.bit_length() + (value < 0)) // 8))
    return len(value.encode(errors="replace")) if value else 0


def _packed(values: list[Any]) -> np.ndarray | None:
    """Nested lists of equal lengths, such as `tolist` gives, in the smallest type that holds their numbers."""
    shape: list[int] = []
    level: list[Any] = [values]
    while (kinds := set(map(type, level))) == {list} and len(lengths := set(map(len, level))) == 1:
        shape.append(lengths.pop())
        level = [item for part in level for item in part]
    if len(level) < _PACKED or kinds not in ({bool}, {int}, {float}):
        return None
    if kinds == {int} and not -(2**63) <= min(level) <= max(level) < 2**63:
        return None
    exact = np.array(level).reshape(shape)
    with np.errstate(over="ignore"):
        narrower = (exact.astype(dtype) for dtype in _NARROW[exact.dtype.kind])
        return next((each for each in narrower if np.array_equal(each, exact, equal_nan=True)), exact)


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
