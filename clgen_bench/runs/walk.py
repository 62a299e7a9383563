"""Follows a class to all of the user's code and values that it reaches, and describes each."""

import ast
import enum
import hashlib
import inspect
import os
import pickle
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, resolve_name
from io import IOBase
from pathlib import Path, PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from clgen_bench.checkpoints.capture import is_its_attributes
from clgen_bench.checkpoints.graph import attributes, is_output
from clgen_bench.config.code import importing_afresh, is_own
from clgen_bench.runs.functions import (
    Part,
    attributes_used,
    bytecode_digest,
    definition,
    imports,
    names_used,
    source_of,
)
from clgen_bench.runs.inputs import inputs
from clgen_bench.runs.written import (
    BUILT_IN,
    folder_of,
    has_effect,
    home_of,
    is_annotation,
    members_of,
    wrapped_by,
    wrapper_name,
)
from clgen_bench.store.migration import released
from clgen_bench.store.syntax import digest, fingerprint, parsed

_WRITES = {"append", "appendleft", "extend", "add", "write", "writelines"}
"""A variable that is used in no other way is a log, and no result depends on it."""
_RUNS_TEXT = {"exec", "eval", "__import__", "globals", "import_module", "run_path", "spec_from_file_location"}
_SHORT = 120
_SHORT_TEXT = 16
"""A longer string is shown by its hash, since it may be a secret."""


class Walk:
    def __init__(self, start: Any, inside: str | None = None) -> None:
        self.inside = inside
        """The built-in module that this walk keeps to."""
        self.parts: list[Part] = []
        self.values: dict[str, str] = {}
        self.unknown: str | None = None
        self.has_all_text = True
        self.modules: dict[str, Mapping[str, Any]] = {}
        self.built_ins: dict[str, None] = {}
        self._waiting: deque[Any] = deque()
        self._seen: dict[int, Any] = {}
        self._open: set[int] = set()
        self._folder = ""
        self._describe(start)
        while self._waiting:
            value = self._waiting.popleft()
            {FunctionType: self._function, ModuleType: self._module}.get(type(value), self._class)(value)  # type: ignore[operator]
        if not inside:
            self._add_built_ins()

    def _add_built_ins(self) -> None:
        """A release may change their text, and says by a revision when it changes their results."""
        waiting = list(self.built_ins)
        for name in waiting:  # grows by those that they use
            walk = Walk(sys.modules[name], inside=name)
            waiting += [other for other in walk.built_ins if other not in waiting]
            known = released()["modules"].get(name, {})
            self.values |= {f"{place} in {name}": value for place, value in walk.values.items()}
            if digest([part.key for part in walk.parts]) != known.get("digest"):
                self.parts, self.has_all_text = self.parts + walk.parts, False
                self.unknown = self.unknown or walk.unknown
            elif known["revision"] > 1:
                self._add(f"{name}, revision {known['revision']}")
                self.has_all_text = False

    def _add(self, text: str) -> None:
        self.parts.append(Part(text, text))

    def _add_value(self, name: str, place: str, value: Any) -> None:
        text = self._describe(value)
        self.values[place] = self.values.get(place, "") + text
        self._add(f"{name} = {text}")

    def _follow(self, value: Any, module: str, namespace: Mapping[str, Any]) -> bool:
        """Whether it is the strategy's own."""
        if module.partition(".")[0] == BUILT_IN and module != self.inside:
            self.built_ins[module] = None
            return True
        if module != self.inside and not is_own(module, namespace.get("__file__")):
            return False
        if value is not None and id(value) not in self._seen:
            self._seen[id(value)] = value
            self._waiting.append(value)
        if module not in self.modules:
            self.modules[module] = namespace
            self._add_effects(module, namespace)
        return True

    def _add_effects(self, module: str, namespace: Mapping[str, Any]) -> None:
        """What a file does as it is imported, other than to define names."""
        if not (file := namespace.get("__file__")):
            return
        with suppress(SyntaxError, ValueError):
            body = parsed(source_of(file, namespace)).body
            if module == "__main__":  # the rest of a script starts the runs
                body = body[: max((i for i, each in enumerate(body) if isinstance(each, ast.ClassDef)), default=0)]
            self.parts += [Part(ast.unparse(each), fingerprint(each)) for each in body if has_effect(each)]
        for value in list(namespace.values()):
            if isinstance(value, ModuleType) and value.__name__.partition(".")[0] != BUILT_IN:
                self._follow(None, value.__name__, vars(value))

    def _module(self, module: ModuleType) -> None:
        self._folder = folder_of(vars(module))
        for name, value in sorted(vars(module).items()):
            if not name.startswith("__") and name != "annotations":
                self._add_value(name, f"the global {name}", value)

    def _class(self, cls: type) -> None:
        self._folder = folder_of(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        self._add(f"class {cls.__qualname__}({', '.join(map(self._describe, cls.__bases__))})")
        for name, value in sorted(members_of(cls).items()):
            self._add_value(f"{cls.__qualname__}.{name}", f"the class attribute {cls.__qualname__}.{name}", value)

    def _function(self, function: FunctionType) -> None:
        code, title = function.__code__, function.__qualname__
        self._folder = folder_of(function.__globals__)
        if part := definition(function):
            self.parts.append(part)
        else:
            self.has_all_text = False
            self._add(f"def {title}: bytecode {bytecode_digest(code)}")
        own = {key: value for key, value in vars(function).items() if not key.startswith("__")}
        if defaults := [each for each in (function.__defaults__, function.__kwdefaults__, own) if each]:
            self._add_value(f"defaults of {title}", f"a default argument or an attribute of {title}", defaults)
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                closure[name] = cell.cell_contents
        for name, taken in names_used(code).items():
            if loader := _RUNS_TEXT & ({name} | (taken if name in ("importlib", "runpy") else set())):
                self.unknown = f"{title} loads code with {min(map(str, loader))}"
            scope = closure if name in closure else function.__globals__
            if name in scope and name != "__class__" and not name.startswith("__") and not taken <= _WRITES:
                kind = "closure variable" if scope is closure else "global"
                self._add_variable(name, f"the {kind} {name}", scope[name], taken)
        if "__subclasses__" in attributes_used(code):
            self.unknown = f"{title} finds its code with __subclasses__"
        for name, text in inputs(function):
            self._add_value(name, name, text)
        for arguments in imports(code):
            self._import(function.__globals__, *arguments)

    def _add_variable(self, name: str, place: str, value: Any, taken: set[str | None]) -> None:
        """Of a module or of a script's arguments, only the names that the code takes."""
        if value is os.environ:  # `inputs` has the variables that it reads
            return
        if isinstance(value, ModuleType) and not self._follow(None, value.__name__, vars(value)):
            return
        if isinstance(value, ModuleType | Namespace | SimpleNamespace) and None not in taken:
            for attribute in sorted(map(str, taken)):
                self._add_value(f"{name}.{attribute}", f"{place}.{attribute}", getattr(value, attribute, None))
        else:
            self._add_value(name, place, value)

    def _import(self, namespace: dict[str, Any], name: str, names: tuple[str, ...], level: int) -> None:
        """A file that a function imports only when it is called is imported now, so that what runs is what counts."""
        with suppress(ImportError, ValueError), importing_afresh():
            name = resolve_name("." * level + name, namespace.get("__package__"))
            top = name.partition(".")[0]
            if top not in sys.modules:
                spec = find_spec(top)
                file = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), None))
                if not (spec and file and Path(file).exists() and (top == BUILT_IN or is_own(top, file))):
                    return
            if top == BUILT_IN or top not in sys.modules or is_own(top):
                __import__(name, namespace, fromlist=names)
                self._describe(import_module(name))

    def _describe(self, value: Any) -> str:
        if id(value) in self._open:
            return "..."
        self._open.add(id(value))
        text = self._in_full(value)
        self._open.remove(id(value))
        return text if len(text) <= _SHORT else f"<{type(value).__name__} {digest(text)}>"

    def _in_full(self, value: Any) -> str:
        if isinstance(value, enum.Enum):
            return f"{self._describe(type(value))}.{value.name}"
        if isinstance(value, str | PurePath):  # a path beside the code may move with it
            text = str(value).removeprefix(self._folder)
            return repr(text) if len(text) <= _SHORT_TEXT else f"<text {digest(text)}>"
        if isinstance(value, int | float | complex | range | slice | torch.dtype | None) or value is ...:
            return repr(value)
        if is_annotation(value):  # each version of Python builds them otherwise
            return "annotation"
        if isinstance(value, ModuleType):
            return value.__name__.rpartition(".")[2] if self._follow(value, value.__name__, vars(value)) else "module"
        if isinstance(value, type):
            own = self._follow(value, value.__module__, getattr(sys.modules.get(value.__module__), "__dict__", {}))
            return value.__qualname__ if own else f"{value.__module__.partition('.')[0]}.{value.__name__}"
        if isinstance(value, FunctionType) and self._follow(value, home_of(value), value.__globals__):
            return value.__qualname__
        if inner := wrapped_by(value):
            return f"{wrapper_name(value)}({', '.join(map(self._describe, inner))})"
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            return getattr(value, "__name__", "function")
        if isinstance(value, torch.Tensor):
            flat = value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
            return f"<{value.dtype} {tuple(value.shape)} {hashlib.sha256(flat.data).hexdigest()[:16]}>"
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return f"<{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:16]}>"
        return self._holder(value)

    def _holder(self, value: Any) -> str:
        kind = type(value)
        if is_output(value) or isinstance(value, IOBase | torch.device) or kind.__module__ in ("_thread", "threading"):
            return f"<{kind.__name__}>"
        name = "" if kind.__module__ == "builtins" else self._describe(kind)
        if isinstance(value, Mapping):
            return name + "{" + ", ".join(f"{self._describe(k)}: {self._describe(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list | tuple | deque | set | frozenset):
            items = list(map(self._describe, value))
            return f"{name}[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
        if is_its_attributes(value):
            return f"{name}({', '.join(f'{key}={self._describe(item)}' for key, item in attributes(value).items())})"
        try:
            return f"<{kind.__name__} {hashlib.sha256(pickle.dumps(value, 4)).hexdigest()[:16]}>"
        except Exception:
            self.unknown = f"the code uses a {kind.__name__}, whose content cannot be read"
            return f"<{kind.__name__}>"
