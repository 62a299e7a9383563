"""What a loaded function says and which names it uses. Its file is believed only where it compiles to the same."""

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from clgen_bench.config.code import SOURCE
from clgen_bench.store.syntax import digest, fingerprint, parsed

_LAYOUT = {"NOP", "EXTENDED_ARG", "CACHE", "RESUME", "PRECALL", "PUSH_NULL", "NOT_TAKEN"}
"""Instructions that come and go with line breaks, or with what else is compiled at the same time."""


class Part(NamedTuple):
    text: str
    key: str
    """What is compared: the same in every version of Python."""


def source_of(file: str, namespace: Mapping[str, Any]) -> str:
    if SOURCE in namespace and namespace.get("__file__") == file:
        return namespace[SOURCE]
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))  # which also has a notebook's cells


def definition(function: FunctionType) -> Part | None:
    """None if no text at hand is that of the function as it was loaded."""
    code = function.__code__
    key = code.co_filename, bytecode_digest(code)
    if key not in _found:
        if not (part := _definitions(source_of(code.co_filename, function.__globals__)).get(key[1])):
            return None
        _found[key] = part  # it stays true when the file is edited
    return _found[key]


_found: dict[tuple[str, str], Part] = {}


@lru_cache(64)
def _definitions(source: str) -> dict[str, Part]:
    """By their bytecode's digest."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, module = parsed(source), compile(source, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            nodes[getattr(node, "name", "<lambda>"), line].append(node)
    return {
        bytecode_digest(code): Part("\n".join(map(ast.unparse, found)), " ".join(map(fingerprint, found)))
        for code in _nested(module)
        if (found := nodes.get((code.co_name, code.co_firstlineno)))
    }


def bytecode_digest(code: CodeType) -> str:
    steps = _steps(code)

    def place(offset: int) -> int:
        return sum(step.offset < offset for step in steps)

    def argument(step: dis.Instruction) -> object:
        if isinstance(step.argval, CodeType):
            return bytecode_digest(step.argval)
        if isinstance(step.argval, frozenset):
            return sorted(map(repr, step.argval))
        return place(step.argval) if step.opcode in dis.hasjrel else step.argval

    guarded = [list(map(place, entry[:3])) for entry in dis.Bytecode(code).exception_entries]  # type: ignore[attr-defined]
    signature = code.co_qualname, code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    return digest((signature, [(step.opname.replace("METHOD", "ATTR"), argument(step)) for step in steps], guarded))


def names_used(code: CodeType) -> dict[str, set[str | None]]:
    """Each global or closure variable, with the attributes that are taken from it; None stands for any other use."""
    uses: dict[str, set[str | None]] = defaultdict(set)
    for inner in _nested(code):
        for step, following in pairwise(_steps(inner)):
            if step.opname.endswith(("_GLOBAL", "_DEREF")) or step.opname == "LOAD_NAME":
                taken = step.opname.startswith("LOAD") and following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                uses[step.argval].add(following.argval if taken else None)
    return dict(sorted(uses.items()))


def attributes_used(code: CodeType) -> set[str]:
    """With the names of globals."""
    return {name for inner in _nested(code) for name in inner.co_names}


def strings_used(code: CodeType) -> list[str]:
    loaded = (step.argval for inner in _nested(code) for step in _steps(inner) if step.opname == "LOAD_CONST")
    return [value for value in loaded if isinstance(value, str)]


def imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """The arguments of each import statement inside a function: the module, the names and the level."""
    for steps in map(_steps, _nested(code)):
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield step.argval, names.argval or (), level.argval


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
