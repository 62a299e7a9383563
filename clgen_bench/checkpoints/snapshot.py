"""A saved state: values and the names of classes and functions, but no code."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from clgen_bench.checkpoints.graph import Observer, attributes, find
from clgen_bench.errors import StrategyError

Node = Any
"""JSON: a plain value, or [kind, content, the name of the value's class]."""

BUFFERS = "(buffers)"
"""Lists the attributes of a module that are buffers, and whether each is in its `state_dict`."""
HOOKS, GRADIENT = "(hooks)", "(gradient)"
SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (torch.Size, list, tuple, set, frozenset)}
_HOOKS = (
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
    *("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"),
)


@dataclass
class Snapshot:
    tree: dict[str, Node]
    tensors: dict[str, Tensor]
    """On the CPU, named by their paths from the root."""
    format: int = 1
    """Format 1 names no function and no class's module, so only the strategy itself can rebuild its objects."""
    hooks: dict[str, int] = field(default_factory=dict)
    """How many hooks are registered on the tensor, module or optimiser at a path."""
    attached: dict[str, dict[str, Node]] = field(default_factory=dict)
    """What hangs on the object at a path without being its content: hooks, and a tensor's attributes and gradient."""
    architecture: dict[str, str] = field(default_factory=dict)
    size: int = 0
    """The bytes of data that it holds."""
    frozen: list[str] = field(default_factory=list)
    """The tensors of frozen backbones, which a run saves once."""


def name_of(value: Any) -> str:
    """Of a class or function. Lambdas of one method share a name, so theirs has their bytecode's hash too."""
    name = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', type(value).__name__)}"
    if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
        constants = [each for each in value.__code__.co_consts if isinstance(each, int | float | str)]
        code = repr((value.__code__.co_code, value.__code__.co_names, constants))
        name += hashlib.sha256(code.encode()).hexdigest()[:6]
    return name


def key_name(key: object, index: int) -> object:
    """A dictionary's key as a part of a path. Other keys than these do not print the same in every process."""
    return key if isinstance(key, str | int) else f"({index})"


def hooks_of(value: object) -> list[Any]:
    """But for the suite's own."""
    if not isinstance(value, Tensor | nn.Module | torch.optim.Optimizer):
        return []
    hooks = (hook for name in _HOOKS for hook in (getattr(value, name, None) or {}).values())
    return [hook for hook in hooks if not isinstance(getattr(hook, "__self__", None), Observer)]


def architecture_of(values: Mapping[str, Any]) -> dict[str, str]:
    """The shapes and numbers that define the networks. Take it before training, which may change them."""
    found = {}
    for path, module in find(nn.Module, values).items():
        for name, value in attributes(module).items():
            if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
                found[f"{path}.{name}"] = f"a tensor of shape {tuple(value.shape)}"
            elif all(isinstance(each, int | float) for each in (value if isinstance(value, tuple) else [value])):
                found[f"{path}.{name}"] = repr(value)
    return found


def require_same_architecture(snapshot: Snapshot, here: Mapping[str, str]) -> None:
    for path in sorted(here.keys() | snapshot.architecture.keys()) if snapshot.architecture else []:
        saved, built = (each.get(path, "absent") for each in (snapshot.architecture, here))
        # A library's next version may give its layers another plain attribute.
        if saved != built and ("absent" not in (saved, built) or "tensor" in saved + built):
            raise StrategyError(f"the saved state is of other networks: {path} is {saved} there and {built} here")
