"""A GPU for machines that have none: the CPU computes the values, and devices must agree as on a real one.

A tensor's device is a mark on its storage, which its views share. The simulation sees calls from Python, and so
neither kernels nor the inside of a backward pass.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from types import FunctionType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from clgen_bench.devices.hardware import can_hold

_CPU, _Generator = torch.device("cpu"), torch.Generator
_MARK = "simulated_device"
_UNTOUCHED = {"__set__", "device", "_parse_to", "backward", "untyped_storage", "_has_compatible_shallow_copy_type"}
_FOLLOW_THE_FIRST = {"copy_", "_foreach_copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "tensor_split"}
_FOLLOW_THE_FIRST |= {"as_tensor", "asarray", "__deepcopy__", "grad"}
_NO_CPU_SCALARS = {"cat", "stack", "equal"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


class DeviceMistake(RuntimeError):
    """What a real GPU would refuse."""


@contextmanager
def simulated_gpu(kind: str = "cuda") -> Iterator[torch.device]:
    """`kind` is cuda or mps. A simulated CUDA GPU is numbered after the real ones, so that no cache confuses them."""
    device = torch.device(kind, torch.cuda.device_count() if kind == "cuda" else 0)
    gpu = _Gpu(device)
    answers: dict[str, Any] = {
        "is_available": lambda: True,
        "synchronize": lambda device=None: None,
        "get_rng_state": lambda device=None: gpu.random.get_state(),
        "set_rng_state": lambda state, device=None: gpu.random.set_state(state),
        "manual_seed": gpu.random.manual_seed,
    }
    if kind == "cuda":
        answers |= {
            "init": lambda: None,
            "device": lambda device: nullcontext(),
            "device_count": lambda: device.index + 1,
            "current_device": lambda: device.index,
            "get_device_name": lambda device=None: "simulated GPU",
            "is_bf16_supported": lambda including_emulation=True: True,
            "is_current_stream_capturing": lambda: False,
            "manual_seed_all": gpu.random.manual_seed,
        }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(getattr(torch, kind), **answers))
        for question in ["is_built"] if kind == "cuda" else ["is_available", "is_macos_or_newer"]:
            stack.enter_context(patch.object(getattr(torch.backends, kind), question, lambda *_: True))
        stack.enter_context(patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
        stack.enter_context(patch.object(torch, "Generator", _generator_type(device)))
        with gpu:
            yield device


class _Gpu(TorchFunctionMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.random = device, _Generator()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in _UNTOUCHED:
            return function(*args, **kwargs)
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0]
        inputs = list(_tensors_in([args, kwargs]))
        device = _CPU if _is_factory(function, name) else _shared_device(name, args, inputs)
        if told := kwargs.get("device") is not None:
            device = self._named(kwargs["device"])
            kwargs["device"] = _CPU if device == self.device else device
        if (generator := kwargs.get("generator")) is not None and generator.device.type != device.type:
            raise DeviceMistake(f"{name} draws on {device} with a generator that is on {generator.device}")
        if device != self.device:
            result = function(*args, **kwargs)
        elif name in ("numpy", "__array__"):
            raise DeviceMistake(f"NumPy cannot read a tensor on {device}; call .cpu() first")
        else:
            result = self._computed(function, args, kwargs)
        if told and isinstance(result, Tensor):
            return _placed(result, device, inputs)
        if device == self.device:
            for tensor in _tensors_in([result]):
                if not _is_among(tensor, inputs):
                    _marked(tensor, device)
        return result

    def _named(self, name: Any) -> torch.device:
        device = torch.device(self.device.type, name) if isinstance(name, int) else torch.device(name)
        return self.device if device.type == self.device.type else device

    def _attribute(self, getter: Any, tensor: Tensor) -> Any:
        field, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if field not in ("device", "grad", "is_cpu", f"is_{self.device.type}") or _device_of(tensor) != self.device:
            return value
        if field == "grad":  # a backward pass made it, unseen
            return value if value is None else _marked(value, self.device)
        return self.device if field == "device" else not value

    def _moved(self, name: str, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if name in ("cpu", "cuda"):
            args, kwargs = (name,), {key: value for key, value in kwargs.items() if key == "memory_format"}
        copy = kwargs.pop("copy", False)
        if args and isinstance(args[0], Tensor):
            device, dtype, layout = _device_of(args[0]), args[0].dtype, kwargs.get("memory_format")
        else:
            device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        device = self._named(device) if device else _device_of(tensor)
        real = _CPU if device == self.device else device
        result = tensor.to(real, dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return _placed(result, device, [tensor])

    def _computed(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """With the GPU's own random numbers, and with the CPU's autocast standing in for the GPU's."""
        host = torch.get_rng_state() if _may_draw(function) else None
        autocast = torch.is_autocast_enabled("cpu")
        torch.set_autocast_enabled("cpu", torch.is_autocast_enabled(self.device.type))
        if host is not None:
            torch.set_rng_state(self.random.get_state())
        try:
            return function(*args, **kwargs)
        finally:
            torch.set_autocast_enabled("cpu", autocast)
            if host is not None:
                self.random.set_state(torch.get_rng_state())
                torch.set_rng_state(host)


def _shared_device(name: str, args: Sequence[Any], inputs: list[Tensor]) -> torch.device:
    """Where an operation runs. A scalar on the CPU may be read anywhere, and so may indices."""
    if not inputs:
        return _CPU
    first = _device_of(inputs[0])
    if name in _FOLLOW_THE_FIRST:
        return first
    if name in _INDEXING:
        indices = [index for index in _tensors_in([args[1]]) if index.dim()]
        if astray := {_device_of(index) for index in indices} - {first, _CPU}:
            raise DeviceMistake(f"a tensor on {first} is indexed with one on {astray.pop()}")
        inputs = list(_tensors_in([args[0], args[2:]])) if indices else inputs[:1]  # writing to a slice is a copy
    devices = {_device_of(tensor) for tensor in inputs}
    if name not in _NO_CPU_SCALARS and not any(each.dim() and _device_of(each) == _CPU for each in inputs):
        devices -= {_CPU}
    if name in _INDEXING or (name.endswith("_") and not name.endswith("__")):
        devices.add(first)
    if len(devices) > 1:
        raise DeviceMistake(f"{name} was given tensors on {' and '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else _CPU


def _tensors_in(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple | dict):
            yield from _tensors_in(value.values() if isinstance(value, dict) else value)


def _device_of(tensor: Tensor) -> torch.device:
    return getattr(tensor.untyped_storage(), _MARK, None) or tensor.device


def _is_among(tensor: Tensor, others: list[Tensor]) -> bool:
    storage = tensor.untyped_storage()
    return any(storage is other.untyped_storage() for other in others)


def _placed(result: Tensor, device: torch.device, inputs: list[Tensor]) -> Tensor:
    """Moving makes a copy, where on the CPU alone it need not."""
    if _device_of(result) != device and _is_among(result, inputs):
        result = result.clone()
    return result if result.device == device else _marked(result, device)


def _marked(tensor: Tensor, device: torch.device) -> Tensor:
    if not can_hold(device, tensor.dtype):
        raise DeviceMistake(f"{device.type} has no {tensor.dtype}; move the tensor to the CPU first")
    setattr(tensor.untyped_storage(), _MARK, device)
    return tensor


def _is_factory(function: Any, name: str) -> bool:
    """Such as `torch.tensor`, which takes only values from the tensors that it is given."""
    return name not in _FOLLOW_THE_FIRST and function in _device_constructors()


@cache
def _may_draw(function: Callable[..., Any]) -> bool:
    """One that is written in Python may call anything."""
    if isinstance(function, FunctionType):
        return True
    operator: Any = getattr(torch.ops.aten, getattr(function, "__name__", ""), None)
    overloads = [getattr(operator, each) for each in operator.overloads()] if hasattr(operator, "overloads") else []
    return any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)


def _generator_type(gpu: torch.device) -> type:
    """Takes the place of `torch.Generator`. As on a real GPU, the state is of no use to a CPU's generator."""

    class Lenient(type(_Generator)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, _Generator)

    class Generator(_Generator, metaclass=Lenient):  # type: ignore[valid-type, misc]
        __module__, __qualname__ = _Generator.__module__, _Generator.__qualname__
        device = gpu

        def __new__(cls, device: Any = "cpu") -> Any:
            return super().__new__(cls) if torch.device(device).type == gpu.type else _Generator(device)

        def __init__(self, device: Any = "cpu") -> None: ...

        def get_state(self) -> Tensor:
            return super().get_state().repeat(2)

        def set_state(self, state: Tensor) -> Any:
            return super().set_state(state.chunk(2)[0].clone())

    return Generator
