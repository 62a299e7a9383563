"""float32 that is float32, and results that repeat. torch's switches are global, so each is put back afterwards."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

from clgen_bench.errors import UserError

_VARIABLE = "CLGEN_BENCH_REPEATABLE"
_COMPLAINT = "(?s)(.*?) (does not have a deterministic|defaults to a non-deterministic|is not deterministic because)"
"""How torch warns of an operation that it cannot repeat."""

_KERNELS: list[Any] = (
    [getattr(backend, kind) for backend in (cudnn, mkldnn) for kind in ("conv", "rnn")] + [cuda.matmul, mkldnn.matmul]  # type: ignore[attr-defined]
    if hasattr(torch.backends, "fp32_precision")
    else []
)


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """Around all training and measuring."""
    with ExitStack() as undo:
        _turn_off_short_floats(undo)
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))  # or a bare "cuda" would mean the first GPU
            if _repeatability_wanted():
                _choose_deterministic_kernels(undo)
        yield


class Repeatability:
    """Whether what was computed while it was `watching` would come out the same again."""

    def __init__(self, device: torch.device) -> None:
        self._on_cuda = device.type == "cuda"
        self.obstacle: str | None = None
        if device.type == "mps":
            self.obstacle = "torch does not promise equal results on mps"
        elif self._on_cuda and not _repeatability_wanted():
            self.obstacle = f"{_VARIABLE} is 0"

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            if self._on_cuda:
                undo.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("always", _COMPLAINT)
                self._show, warnings.showwarning = warnings.showwarning, self._hear
                undo.callback(torch.set_warn_always, torch.is_warn_always_enabled())
                torch.set_warn_always(True)  # of attention it would warn only in a process's first run
            yield

    def _hear(self, message: Warning | str, *details: Any, **more: Any) -> None:
        if complaint := re.match(_COMPLAINT, str(message)):
            operation = "cuBLAS" if "CuBLAS" in str(message) else complaint[1]
            self.obstacle = self.obstacle or f"torch cannot repeat {operation} on a GPU"
        else:
            self._show(message, *details, **more)


def _repeatability_wanted() -> bool:
    if (value := os.environ.get(_VARIABLE) or "1") not in ("0", "1"):
        raise UserError(f"{_VARIABLE} must be 0 or 1, not {value!r}")
    return value == "1"


def _turn_off_short_floats(undo: ExitStack) -> None:
    """torch has two sets of switches for TF32, and using the newer makes the older raise. So the older go first."""
    for kernel in _KERNELS:
        undo.callback(_put_back, kernel, kernel.fp32_precision)
    with suppress(RuntimeError):
        _switch(undo, cudnn, "allow_tf32", False)
    with suppress(RuntimeError):
        if (before := torch.get_float32_matmul_precision()) != "highest":
            undo.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")
    for kernel in _KERNELS:
        if kernel.fp32_precision not in ("none", "ieee"):
            kernel.fp32_precision = "ieee"


def _put_back(kernel: Any, precision: str) -> None:
    for value in ("none", precision):  # with "none", it follows torch's general switch as it may have before
        if kernel.fp32_precision != precision:
            kernel.fp32_precision = value


def _choose_deterministic_kernels(undo: ExitStack) -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # older torch demands it, before its first product
    _switch(undo, cudnn, "benchmark", False)
    if not torch.get_deterministic_debug_mode():
        undo.callback(torch.set_deterministic_debug_mode, "default")
        torch.set_deterministic_debug_mode("warn")  # a method that needs another kind of kernel still runs
        _switch(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)  # a kernel for each new tensor


def _switch(undo: ExitStack, owner: object, name: str, value: bool) -> None:
    if (before := getattr(owner, name)) != value:
        undo.callback(setattr, owner, name, before)
        setattr(owner, name, value)
