"""Environment variables that turn off something which is on by default."""

import os

from clgen_bench.errors import UserError


def is_on(variable: str) -> bool:
    if (value := os.environ.get(variable) or "1") not in ("0", "1"):
        raise UserError(f"{variable} must be 0 or 1, not {value!r}")
    return value == "1"
