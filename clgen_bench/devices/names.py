"""What a device may be called. It needs no torch, so that a dry run can check a name."""

import re

from clgen_bench.errors import UserError, unknown


def require_device_name(name: str) -> None:
    if re.fullmatch(r"(?i)gpu(:?\d+)?", name):
        raise UserError(f"unknown device {name!r}; a GPU is called cuda or cuda:N, and a Mac's is called mps")
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise unknown("device", name, ("auto", "cpu", "cuda", "cuda:N", "mps"))
