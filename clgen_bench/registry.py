"""Names and files -> strategies and benchmarks."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from importlib.metadata import EntryPoint, entry_points
from importlib.util import decode_source, find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING

from clgen_bench.errors import StrategyError, UserError, unknown

if TYPE_CHECKING:
    from clgen_bench.data.definition import Definition
    from clgen_bench.learners.strategy import Strategy

BUILT_IN_PACKAGE = "clgen_strategies"


@dataclass(frozen=True)
class Method:
    """A strategy class, with the name that results carry."""

    name: str
    cls: type[Strategy]
    source: str | None
    """The text of its file, unless it is built in."""
    installed: bool


def strategy_entry_points() -> dict[str, EntryPoint]:
    points: dict[str, EntryPoint] = {}
    for point in sorted(entry_points(group="clgen_bench.strategies")):
        if points.setdefault(point.name, point).value != point.value:
            both = f"{points[point.name].value} and {point.value}"
            raise UserError(f"two installed packages offer the strategy {point.name!r} ({both}); remove one")
    return points


def strategy_summary(point: EntryPoint) -> str:
    """The first line of the module's docstring, read without running the module."""
    spec = find_spec(point.module)
    if spec is None or not spec.origin:
        return "(its module is missing)"
    return (ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) or "").partition("\n")[0]


def find_strategy(reference: str | type[Strategy]) -> Method:
    """By installed name, by `file.py:Class`, or from the class itself."""
    points = strategy_entry_points()
    if isinstance(reference, type):
        address = f"{reference.__module__}:{reference.__qualname__}"
        name = next((name for name, point in points.items() if point.value == address), None)
        return _method(name or reference.__name__, reference, installed=name is not None)
    if ":" in reference or reference.endswith(".py"):
        return _from_file(reference)
    if reference not in points:
        raise unknown("strategy", reference, points)
    return _method(reference, points[reference].load(), installed=True)


def _from_file(reference: str) -> Method:
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise UserError(f"name the strategy's class too, as in {file or reference}:MyStrategy")
    path = Path(file).expanduser().resolve()
    module_name = f"clgen_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = spec_from_file_location(module_name, path)
    if spec is None or not path.is_file():
        raise UserError(f"there is no Python file {file}")
    module = sys.modules[module_name] = module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    with blaming(path):
        # Not through the loader, whose bytecode cache misses an edit made within a second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        raise unknown(f"class in {file}", name, classes)
    return _method(name, classes[name], installed=False)


def _method(name: str, cls: type, installed: bool) -> Method:
    from clgen_bench.learners.strategy import Strategy

    if not issubclass(cls, Strategy):
        raise StrategyError(f"{name} must be a subclass of clgen_bench.Strategy")
    if cls.__module__.partition(".")[0] == BUILT_IN_PACKAGE:
        return Method(name, cls, None, installed)
    path = source_file(cls)
    return Method(name, cls, decode_source(path.read_bytes()) if path.is_file() else _bytecode_digest(cls), installed)


def _bytecode_digest(cls: type) -> str:
    """Stands for the text of a class from a notebook or a prompt, which has no file."""

    def describe(value: object) -> object:
        if isinstance(value, FunctionType):
            return describe(value.__code__)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, [describe(constant) for constant in value.co_consts]
        return value if isinstance(value, int | float | str | tuple) else None

    own = {
        name: value
        for name, value in getattr(inspect.getmodule(cls), "__dict__", {}).items()
        if isinstance(value, type | FunctionType) and value.__module__ == cls.__module__
    }
    used: list[type | FunctionType] = [base for base in cls.__mro__ if base.__module__ == cls.__module__]
    for owner in used:  # grows by the notebook's other classes and functions that these name
        text = repr([describe(member) for member in (owner, *vars(owner).values())])
        used += [value for name, value in own.items() if repr(name) in text and value not in used]
    described = [describe(member) for owner in used for member in (owner, *vars(owner).values())]
    return f"# defined interactively; bytecode {hashlib.sha256(repr(described).encode()).hexdigest()}"


def source_file(cls: type) -> Path:
    return Path(getattr(inspect.getmodule(cls), "__file__", None) or "<interactive>")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn an exception in a strategy's code into one line that points into its file."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise StrategyError(f"{where}: {type(error).__name__}: {error}") from error


def benchmark_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(resources.files("clgen_benchmarks"))).glob("*.yaml"))}


def find_benchmark(reference: str | Path | Definition) -> Definition:
    """By built-in name, by YAML file, or from the definition itself."""
    from clgen_bench.data.definition import Definition

    if isinstance(reference, Definition):
        return reference
    files = benchmark_files()
    if reference in files:
        return Definition.read(files[str(reference)], built_in=True)
    path = Path(reference).expanduser()
    if path.suffix.lower() in (".yaml", ".yml") or path.is_file():
        return Definition.read(path)
    raise unknown("benchmark", reference, files)
