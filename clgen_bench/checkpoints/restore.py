"""A saved state back into live objects.

It imports nothing and calls no constructor that the state names, so a stranger's state runs no code.
"""

from __future__ import annotations

import copy
import inspect
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from avalanche.benchmarks.utils import AvalancheDataset, concat_datasets
from torch import Tensor, nn
from torch.optim import Optimizer

from clgen_bench.checkpoints import datasets
from clgen_bench.checkpoints.capture import cells_of, constant_name
from clgen_bench.checkpoints.graph import attributes, find, is_constant, is_function, is_output, modules_in
from clgen_bench.checkpoints.names import Names, same_name
from clgen_bench.checkpoints.randomness import derive_seed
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
from clgen_bench.devices.hardware import can_hold
from clgen_bench.errors import StrategyError

_CPU = torch.device("cpu")
_RANDOM: dict[str, Callable[[], Any]] = {
    "random:Random": random.Random,
    name_of(np.random.Generator): np.random.default_rng,
    name_of(np.random.RandomState): np.random.RandomState,
}


class Unbuildable(StrategyError):
    """The state holds something that only the strategy's own code can make, such as a lambda or a hook."""

    def __init__(self, path: str, what: str) -> None:
        super().__init__(f"a checkpoint cannot restore {path}, {what}; make it in build(), begin() or end()")


def restore(
    snapshot: Snapshot,
    live: Mapping[str, Any],
    device: torch.device,
    given: Mapping[str, object] | None = None,
    code: Iterable[Any] = (),
) -> dict[str, Any]:
    """The captured values. Objects are those of `live`, changed in place, and not at all if this raises.

    What `live` lacks is made from the classes and functions in `code`, in `live` and in torch and Avalanche.
    """
    reader = _Reader(snapshot, live, device, given or {}, code)
    values = {name: reader.value(node, live.get(name), name) for name, node in snapshot.tree.items()}
    for change in reader.changes:
        change()
    return values


class _Reader:
    def __init__(
        self,
        snapshot: Snapshot,
        live: Mapping[str, Any],
        device: torch.device,
        given: Mapping[str, object],
        code: Iterable[Any],
    ) -> None:
        self.snapshot, self.device, self.given = snapshot, device, given
        self.from_cpu = device.type != "cpu" and all(_saved_on_cpu(list(snapshot.tree.values())))
        """The run has moved from the CPU, so the state cannot say which of its tensors belong there."""
        self.examples: dict[type, list[Any]] = defaultdict(list)
        for example in find(object, live).values():
            self.examples[type(example)].append(example)
        self.buffers = {id(buffer) for module in modules_in(live) for buffer in module.buffers(recurse=False)}
        self.names = Names([*self.examples, *self.examples.get(FunctionType, []), *code])
        self.values: dict[str, Any] = {}
        self.taken: dict[int, object] = {}
        """Each live object takes one saved one: a teacher may be the model at first, and a copy of it later."""
        self.changes: list[Callable[[], object]] = []

    def value(self, node: Node, live: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, content, class_name = node
        if kind == "same":
            return self.values[content]
        if id(live) in self.taken and kind not in ("keep", "constant"):
            live = None
        new = False
        if kind in ("object", "dict", "defaultdict", "random", "state_dict", "optimizer"):
            fits = self._fits(live, kind, content, class_name, path)
            live, new = (live, False) if fits else (self._make(kind, content, class_name, live, path), True)
        if isinstance(live, Tensor | list | MutableMapping) or hasattr(live, "__dict__"):
            self.taken[id(live)] = live
        self.values[path] = live  # for an object that refers back to its owner
        self.values[path] = value = self._rebuild(kind, content, class_name, live, path, new)
        for name, attached in self.snapshot.attached.get(path, {}).items():
            self._attach(value, name, attached, path)
        return value

    def _attach(self, owner: Any, name: str, node: Node, path: str) -> None:
        if name != HOOKS:
            value = self.value(node, getattr(owner, name, None), f"{path}.{name}")
            self._later(setattr, owner, "grad" if name == GRADIENT else name, value)
        elif len(hooks := hooks_of(owner)) >= self.snapshot.hooks[path]:
            self.value(node, hooks, f"{path}.{name}")  # each takes up what it had closed over
        else:
            raise Unbuildable(path, "which has a hook")

    def _fits(self, live: Any, kind: str, content: Any, class_name: str, path: str) -> bool:
        if not same_name(type(live), class_name):
            return False
        if self.snapshot.format > 1 and len(hooks_of(live)) != self.snapshot.hooks.get(path, 0):
            return False
        parts = (name for name, part in attributes(live).items() if isinstance(part, Tensor | nn.Module))
        return kind != "object" or all(name in content for name in parts)

    def _make(self, kind: str, content: Any, class_name: str, live: Any, path: str) -> Any:
        if kind == "random" and class_name == "torch._C:Generator":
            of_cpu = len(self.snapshot.tensors[content[1][0]]) == len(torch.get_rng_state())
            return torch.Generator(_CPU if of_cpu else self.device)
        if kind == "random" and class_name in _RANDOM:
            return _RANDOM[class_name]()
        cls = self.names.find(class_name)
        if cls in (dict, defaultdict, SimpleNamespace) or (isinstance(cls, type) and cls.__module__ == "collections"):
            return cls()
        if kind == "state_dict" or self.snapshot.format == 1 or (isinstance(cls, type) and issubclass(cls, nn.Module)):
            for example in self.examples.get(cls, []):  # a copy brings along its hooks
                same_parts = kind != "object" or attributes(example).keys() == content.keys() - {BUFFERS}
                if same_parts and self._fits(example, kind, content, class_name, path):
                    return copy.deepcopy(example, {id(each): each for each in self.given.values()})
        if isinstance(cls, type) and kind in ("object", "optimizer"):
            blank: Any = object.__new__(cls)
            if isinstance(blank, nn.Module):
                nn.Module.__init__(blank)
            return blank
        if cls is None and hasattr(live, "__dict__") and self.snapshot.format == 1:
            return live  # its class has been renamed since
        raise Unbuildable(path, f"a {class_name.rpartition(':')[2]}")

    def _class(self, name: str, base: type, path: str) -> Any:
        if not (isinstance(cls := self.names.find(name), type) and issubclass(cls, base)):
            raise Unbuildable(path, f"a {name.rpartition(':')[2]}")
        return cls

    def _later(self, change: Callable[..., object], *arguments: Any) -> None:
        self.changes.append(partial(change, *arguments))

    def _rebuild(self, kind: str, content: Any, class_name: str, live: Any, path: str, new: bool) -> Any:
        tensors, short_name = self.snapshot.tensors, class_name.rpartition(":")[2]
        match kind:
            case "given":
                return self.given.get(content)
            case "constant":
                return self._constant(content, class_name, live, path)
            case "tensor":
                return self._tensor(live, short_name, *content)
            case "array":
                array = tensors[content].numpy().copy()
                return array if short_name == "ndarray" else array[()]
            case "bytes":
                return (bytearray if short_name == "bytearray" else bytes)(tensors[content].numpy().tobytes())
            case "images":
                images = self.value(content[0], getattr(live, "images", None), f"{path}.images")
                return ImageSet(images, self.value(content[1], getattr(live, "labels", None), f"{path}.labels"))
            case "dataset":
                return self._dataset(content, class_name, path) if content else concat_datasets([])
            case "enum":
                return self._class(class_name, Enum, path)[content]
            case "range":
                return range(*content)
            case "deque":
                return deque(self._items(content[0], live, path), content[1])
            case "tuple" if short_name != "tuple":
                return tuple.__new__(self._class(class_name, tuple, path), self._items(content, live, path))
            case "list" | "numbers":
                items = self._items(content, live, path) if kind == "list" else tensors[content].tolist()
                if not isinstance(live, list):
                    return items
                self._later(live.__setitem__, slice(None), items)
            case _ if kind in SEQUENCES:
                return SEQUENCES[kind](self._items(content, live, path))
            case "dict":
                return self._dict(content, live, path, new)
            case "defaultdict":
                factory = self.value(content[1], live.default_factory, f"{path}.default_factory")
                self._later(setattr, live, "default_factory", factory)
                return self._dict(content[0], live, path, new)
            case "random":
                self._later(_set_generator_state, live, self.value(content, None, path))
            case "state_dict":
                self._later(live.load_state_dict, self.value(content, copy.deepcopy(live.state_dict()), path))
            case "optimizer":
                self._optimizer(content, live, path, new)
            case "object":
                self._object(content, live, path, new)
            case "function" | "method" | "partial" | "generator":
                return self._function(kind, content, live, path)
        return live

    def _constant(self, name: str, class_name: str, live: Any, path: str) -> Any:
        if not name and is_output(live):  # whoever watches this run
            return live
        if class_name == "torch:device":  # the run may have moved to another
            return live if isinstance(live, torch.device) else self.device
        for each in [live, *self.examples.get(self.names.find(class_name), [])]:
            if is_constant(each) and same_name(type(each), class_name) and constant_name(each) == name:
                return each
        if class_name.startswith("pathlib"):
            return Path(name)
        if class_name == "torch:dtype":
            return next(each for each in vars(torch).values() if isinstance(each, torch.dtype) and str(each) == name)
        return self._class(name or class_name, type if not name else object, path)

    def _tensor(self, live: Any, class_name: str, name: str, strides: list[int], on_cpu: bool, learns: bool) -> Tensor:
        saved = self.snapshot.tensors[name]
        device = self._place(saved, live, on_cpu, class_name == "Parameter")
        tensor = torch.empty_strided(saved.shape, strides, dtype=saved.dtype, device=device).copy_(saved)
        if isinstance(live, nn.Parameter) == (class_name == "Parameter") and self._is_held(live):
            self._later(_refill, live, tensor, learns)
            return live
        return nn.Parameter(tensor, learns) if class_name == "Parameter" else tensor.requires_grad_(learns)

    def _place(self, saved: Tensor, live: Any, on_cpu: bool, is_weight: bool) -> torch.device:
        if not can_hold(self.device, saved.dtype):
            return _CPU
        if not on_cpu:
            return self.device
        if not (self.from_cpu or is_weight):
            return _CPU
        # An empty tensor, such as that of `ImageSet.empty()`, does not say where a full one goes.
        return live.device if isinstance(live, Tensor) and (live.numel() or not saved.numel()) else self.device

    def _is_held(self, live: Any) -> bool:
        """Optimisers and the weight average hold weights and buffers themselves, so those are refilled."""
        return isinstance(live, Tensor) and (
            isinstance(live, nn.Parameter) or id(live) in self.buffers or (live.requires_grad and live.is_leaf)
        )

    def _items(self, nodes: list[Node], live: Any, path: str) -> list[Any]:
        before = dict(enumerate(live)) if isinstance(live, list | tuple | deque) else {}
        return [self.value(node, before.get(index), f"{path}.{index}") for index, node in enumerate(nodes)]

    def _dict(self, pairs: list[list[Node]], live: Any, path: str, new: bool) -> Any:
        items = {}
        for index, (key_node, node) in enumerate(pairs):
            key = self.value(key_node, None, f"{path}:{index}")
            before = live.get(key)
            if before is None and getattr(live, "default_factory", None):
                before = live.default_factory()
            items[key] = self.value(
                node, before, f"{path}.{key if self.snapshot.format == 1 else key_name(key, index)}"
            )
        if not isinstance(live, MutableMapping):
            return items
        _replace_items(live, items) if new else self._later(_replace_items, live, items)
        return live

    def _object(self, nodes: dict[str, Node], live: Any, path: str, new: bool) -> None:
        before = attributes(live)
        for name, persistent in nodes.get(BUFFERS, [None, {}])[1].items():
            if name not in before:
                register = partial(live.register_buffer, name, None, persistent)
                register() if new else self._later(register)
        for name, node in nodes.items():
            if name == BUFFERS:
                continue
            value = self.value(node, before.get(name), f"{path}.{name}")
            derived = isinstance(getattr(type(live), name, None), property) and name not in before
            if not derived and (name not in before or value is not before[name]):
                _set(live, name, value) if new else self._later(_set, live, name, value)

    def _optimizer(self, content: list[Node], live: Optimizer, path: str, new: bool) -> None:
        before = None if new else [list(group["params"]) for group in live.param_groups]
        groups = self.value(content[0], before, f"{path}.groups")
        from_cpu, self.from_cpu = self.from_cpu, False  # loading moves what must move; a count of steps may stay
        state = self.value(content[1], None, f"{path}.state")
        self.from_cpu = from_cpu
        options, defaults = self.value(content[2], None, f"{path}.options")

        def load() -> None:
            if new:
                Optimizer.__init__(live, [{"params": group} for group in groups], defaults)
            live.param_groups = [{"params": group} for group in groups]
            live.load_state_dict({"state": state, "param_groups": options})

        self._later(load)

    def _dataset(self, content: list[Any], class_name: str, path: str) -> AvalancheDataset:
        images, labels, names, targets, others = content
        extras = self.value(targets, None, f"{path}.targets") | self.value(others, None, f"{path}.extras")
        data = ImageSet(self.snapshot.tensors[images], self.snapshot.tensors[labels])
        cls = self._class(class_name, AvalancheDataset, path)
        cls = cls if cls.__module__.startswith("avalanche.") else AvalancheDataset
        return datasets.packed(cls, data, {name: extras[name] for name in names})

    def _function(self, kind: str, content: Any, live: Any, path: str) -> Any:
        if kind == "partial":
            if not isinstance(live, partial):  # with arguments of its choice, a state could make a function do harm
                raise Unbuildable(path, "a partial function")
            function, arguments, keywords = self._items(content, (live.func, live.args, live.keywords), path)
            self._later(live.__setstate__, (function, arguments, keywords, None))  # type: ignore[attr-defined]
            return live
        name, held = content
        present = getattr(live, "__func__", live)
        function = present if is_function(present) and same_name(present, name) else self.names.find(name)
        if not is_function(function) or (kind == "generator" and not inspect.isgeneratorfunction(function)):
            raise Unbuildable(path, "a function")
        if kind == "method":
            return MethodType(function, self.value(held, getattr(live, "__self__", None), f"{path}.__self__"))
        if kind == "generator":  # calling it runs none of its code
            return function(**{key: self.value(node, None, f"{path}.{key}") for key, node in held.items()})
        if held and function is not present and id(function) in self.taken:
            raise Unbuildable(path, "a function")
        self.taken[id(function)] = self.values[path] = function
        for key, node in held.items():
            owner, attribute = (function, key) if key == "__defaults__" else (cells_of(function)[key], "cell_contents")
            before = None
            with suppress(ValueError):  # an empty cell
                before = getattr(owner, attribute)
            self._later(setattr, owner, attribute, self.value(node, before, f"{path}.{key}"))
        return function


def _saved_on_cpu(node: Node) -> Iterator[bool]:
    """For each tensor in it."""
    match node:
        case ["tensor", [str(), _, bool(on_cpu), _], _]:
            yield on_cpu
        case list() | dict():
            for part in node.values() if isinstance(node, dict) else node:
                yield from _saved_on_cpu(part)


def _set(owner: Any, name: str, value: Any) -> None:
    (setattr if isinstance(owner, nn.Module) else object.__setattr__)(owner, name, value)


def _refill(weight: Tensor, values: Tensor, learns: bool) -> None:
    weight.data, weight.grad = values, None
    weight.requires_grad_(learns)


def _replace_items(mapping: MutableMapping[Any, Any], items: dict[Any, Any]) -> None:
    mapping.clear()
    for key, item in items.items():  # a Counter's update would add
        mapping[key] = item


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif not isinstance(generator, torch.Generator):
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)
    elif len(state) == len(generator.get_state()):
        generator.set_state(state.cpu())
    else:  # each kind of device has its own algorithm
        generator.manual_seed(derive_seed(*state.tolist()))
