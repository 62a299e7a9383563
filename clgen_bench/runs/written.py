"""What an author wrote, as against what Python and libraries add to classes, decorated functions and files."""

import ast
import dataclasses
import enum
import inspect
from collections.abc import Mapping
from functools import cached_property, partial, singledispatchmethod
from pathlib import Path
from types import FunctionType, GenericAlias, MethodType, UnionType
from typing import Any

from pydantic import BaseModel

from clgen_bench.config.code import is_own
from clgen_bench.config.settings import Settings

BUILT_IN = "clgen_strategies"
_GENERATED = {f"__{name}__" for name in ("init", "repr", "eq", "hash", "setattr", "delattr", "lt", "le", "gt", "ge")}
"""The methods that `dataclass` writes."""


def is_annotation(value: Any) -> bool:
    home = value.__module__ if isinstance(value, type | FunctionType) else type(value).__module__
    return home in ("typing", "typing_extensions") or isinstance(value, GenericAlias | UnionType)


def wrapper_name(value: Any) -> str:
    """A library may change what its decorators return, and a function's own text has their names anyway."""
    return type(value).__name__ if isinstance(value, staticmethod | classmethod | property | partial) else "wrapped"


def home_of(function: FunctionType) -> str:
    """Not `__module__`, which a decorator copies from the function that it wraps."""
    return function.__globals__.get("__name__", "__main__")


def folder_of(namespace: Mapping[str, Any]) -> str:
    return str(Path(namespace["__file__"]).parent) if namespace.get("__file__") else ""


def wrapped_by(value: Any) -> list[Any]:
    """What a decorator or another wrapper of functions holds."""
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, singledispatchmethod):
        return wrapped_by(value.dispatcher)
    if isinstance(value, FunctionType) and isinstance(getattr(value, "registry", None), Mapping):  # singledispatch
        return [vars(value)["__wrapped__"], dict(vars(value)["registry"])]
    wrapper = isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", {})
    return [value.__wrapped__] if wrapper else []


def members_of(cls: type) -> dict[str, Any]:
    """As its author wrote them. `profiles` and the defaults of settings are compared as the settings that they give."""

    def is_written(name: str, value: Any) -> bool:
        function = inspect.unwrap(next(iter(wrapped_by(value)), value)) if not isinstance(value, type) else value
        if isinstance(function, FunctionType):
            generated = function.__code__.co_filename == "<string>" and (
                (dataclasses.is_dataclass(cls) and name in _GENERATED) or (issubclass(cls, tuple) and name == "__new__")
            )
            own = is_own(home_of(function), function.__globals__.get("__file__")) or home_of(function).startswith(
                BUILT_IN
            )
            return not generated and (own or not name.startswith("_"))
        descriptor = inspect.isdatadescriptor(value) or name in ("_abc_impl", "_is_protocol", "profiles")
        return not (descriptor or name.startswith("__") or issubclass(cls, BaseModel | enum.Enum))

    members = {name: value for name, value in vars(cls).items() if is_written(name, value)}
    if issubclass(cls, enum.Enum):
        members |= {member.name: member.value for member in cls}
    elif dataclasses.is_dataclass(cls):
        factories = ((each.name, each.default_factory) for each in dataclasses.fields(cls))
        members["(fields)"] = [(name, None if made is dataclasses.MISSING else made) for name, made in factories]
    elif issubclass(cls, BaseModel) and not issubclass(cls, Settings):
        fields = cls.model_fields.items()
        members |= {name: each.default_factory or each.default for name, each in fields if not each.is_required()}
    return members


def has_effect(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If) and "__name__" in ast.dump(statement.test):
        return False
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Pass)
