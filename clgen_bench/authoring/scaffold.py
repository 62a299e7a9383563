"""Writes a strategy file to start from."""

import keyword
import re
from importlib.resources import files
from pathlib import Path

import clgen_bench
from clgen_bench.errors import UserError


def write_strategy(name: str, generative: bool) -> str:
    """Returns what --strategy takes."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", stem := name.removesuffix(".py")):
        raise UserError(f"{name!r} cannot name a strategy; use letters, digits, - and _, as in my-method")
    class_name = "".join(word[:1].upper() + word[1:] for word in re.split(r"[-_]", stem))
    if keyword.iskeyword(class_name) or class_name in (*dir(clgen_bench), "F", "Tensor"):
        class_name += "Method"
    template = files(__package__) / ("generative.py.jinja" if generative else "classifier.py.jinja")
    path = Path(stem.replace("-", "_").lower() + ".py")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.read_text(encoding="utf-8").replace("{{ name }}", class_name))
    except FileExistsError:
        raise UserError(f"{path} exists already; choose another name") from None
    return f"{path}:{class_name}"
