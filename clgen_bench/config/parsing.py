"""YAML as people type it, checked against typed models, with errors of one line."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from clgen_bench.errors import UserError, unknown


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


M = TypeVar("M", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Guesses only plain integers and null. The models convert the rest, so `no`, `01` and `2e-4` all work."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^(0|-?[1-9][0-9]*)$"), list("-0123456789"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        pasted = error.problem_mark and "\xa0" in (error.problem_mark.buffer or "")
        hint = "; replace the no-break spaces in it with plain ones" if pasted else ""
        raise UserError(f"{origin}{line}: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not UTF-8 text ({str(error).splitlines()[0]}); save it as UTF-8") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = parse_yaml(path.read_bytes(), str(path)) or {}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of the form 'key: value'")
    return content


def validate(model: type[M], values: Mapping[str, Any], origin: str = "") -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    # Only the model knows whether 1e4 is a count or a class's name, so it is converted where an integer was wanted.
    for problem in problems:
        wanted_integer = problem["type"] in ("int_parsing", "int_type", "literal_error")
        if wanted_integer and (mended := _with_integer(values, problem["loc"])) is not None:
            return validate(model, mended, origin)
    # A mistyped key also makes the right one missing: report the typo.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    # Pydantic's path also names the member of a union that it tried.
    tried = re.compile(r"(constrained-)?(int|float|str|bool)|.*\[.*")
    key = ".".join(str(part) for part in problem["loc"] if not tried.fullmatch(str(part)))
    if problem["type"] == "extra_forbidden":
        message = str(unknown("key", key, dotted_fields(model)))
    elif problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        message = str(unknown(key, problem["input"], choices))
    elif problem["input"] is None:
        message = f"{key} has no value; give it one, or remove it"
    elif problem["type"] == "missing":
        message = f"{key} is missing"
    else:
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        given = key if isinstance(problem["input"], Mapping) else f"{key}={problem['input']}"
        message = f"{given} is not valid: {reason}" if key else reason
    raise UserError(f"{origin}: {message}" if origin else message)


def _with_integer(value: Any, path: tuple[int | str, ...]) -> Any:
    """`value` with the whole number at `path` as an int, or None if there is none to convert."""
    if isinstance(value, str | float):
        with suppress(ValueError):
            if float(value).is_integer() and abs(float(value)) <= 2**53:  # beyond that a float drops digits
                return int(float(value))
    elif path and isinstance(value, Mapping | list | tuple):
        items = dict(value if isinstance(value, Mapping) else enumerate(value))
        if path[0] not in items:  # the name of a union's member
            return _with_integer(value, path[1:])
        if (item := _with_integer(items[path[0]], path[1:])) is not None:
            items[path[0]] = item
            return items if isinstance(value, Mapping) else list(items.values())
    return None


def dotted_fields(model: type[BaseModel]) -> dict[str, str]:
    """Each key of `model`, nested ones dotted, with its description."""
    fields: dict[str, str] = {}
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        nested = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        if nested:
            fields |= {f"{name}.{key}": text for key, text in dotted_fields(nested).items()}
        else:
            fields[name] = field.description or ""
    return fields


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[str(key)] = value
    return flat


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings from layers whose keys are nested or dotted. Later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in flatten(layer).items():
            *parents, leaf = key.split(".")
            target = merged
            for parent in parents:
                if not isinstance(target.get(parent), dict):
                    target[parent] = {}
                target = target[parent]
            if not (isinstance(value, Mapping) and isinstance(target.get(leaf), dict)):  # an empty one sets nothing
                target[leaf] = value
    return merged


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not text.strip():
            raise UserError(f"--set {assignment} has no value; write KEY=VALUE, such as iterations=500")
        values[key.strip()] = parse_yaml(text, f"--set {assignment}")
    return values
