"""From a device's name to a device that has been seen to work."""

import os
import re
import subprocess
import warnings
from contextlib import suppress

import torch
from torch.nn import functional as F

from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.devices.names import require_device_name
from clgen_bench.errors import UserError, unknown
from clgen_bench.threads import fit_threads

_ANOTHER_BUILD = "Install a build of torch that suits this GPU and its driver (see docs/devices.md)"


def choose_device(name: str | torch.device) -> torch.device:
    """`auto` takes a CUDA GPU if there is one, and never falls back from it to the CPU."""
    fit_threads()
    name = str(name)
    require_device_name(name)
    if name == "auto":
        name = "cuda" if has_gpu() else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("--device mps needs a Mac with a GPU, and a build of torch for it; use --device cpu")
    if name.startswith("cuda"):
        _require_cuda()
        if name not in (gpus := ["cuda", *gpu_names()]):
            raise unknown("device on this machine:", name, gpus)
    device = torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)
    if device.type != "cpu":
        _try_out(device)
    return device


def gpu_names() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def has_gpu() -> bool:
    """Whether or not torch can use it. This does not start CUDA."""
    if torch.backends.cuda.is_built():
        return torch.cuda.device_count() > 0
    if re.match(r"\d|GPU-|MIG-", os.environ.get("CUDA_VISIBLE_DEVICES", "0")):
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=20).stdout.startswith(b"GPU ")
    return False


def _require_cuda() -> None:
    if not has_gpu():
        raise UserError("there is no CUDA GPU here; use --device cpu, or check nvidia-smi and CUDA_VISIBLE_DEVICES")
    if not torch.backends.cuda.is_built():
        raise _unusable("this machine's GPU", "it is a build for the CPU alone", _ANOTHER_BUILD)
    try:
        with warnings.catch_warnings(action="ignore"):  # whatever matters comes again as an error
            torch.cuda.init()
    except RuntimeError as error:
        raise _unusable("this machine's GPU", error, f"{_ANOTHER_BUILD}, or update the driver") from None


def _try_out(device: torch.device) -> None:
    """torch calls a GPU available even if it has no kernels for it."""
    try:
        with exact_arithmetic(device), torch.inference_mode(False), torch.enable_grad():
            kernel = torch.ones(4, 4, 3, 3, device=device, requires_grad=True)
            maps = F.conv2d(torch.ones(2, 4, 8, 8, device=device), kernel).flatten(1)
            torch.autograd.grad((maps @ maps.T).sum(), kernel)[0].cpu()  # the copy waits for any error
    except RuntimeError as error:
        taken = re.search("out of memory|busy or unavailable|ALLOC_FAILED", str(error))
        advice = "Wait for the programs that hold it, choose another GPU" if taken else _ANOTHER_BUILD
        raise _unusable(str(device), error, advice) from None


def _unusable(what: str, reason: object, advice: str) -> UserError:
    build = f"torch {torch.__version__}"
    first_sentence = re.split(r"\n|\. ", str(reason).strip())[0].rstrip(".")
    return UserError(f"{build} cannot use {what}: {first_sentence}. {advice}, or use --device cpu")
