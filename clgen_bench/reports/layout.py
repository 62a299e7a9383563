"""What a user asks of a report, by flags or in a YAML file."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, field_validator

from clgen_bench.config.parsing import Model, read_yaml, validate


def _as_renamings(given: Any) -> Any:
    """From `a,b=B`, from a list of names and of `name: new name`, or from a mapping."""
    if isinstance(given, str):
        pairs = (_split(part, "=") for part in _split(given, ",") if part)
        return {name: "=".join(new) or None for name, *new in pairs}
    if isinstance(given, list | tuple):
        mappings = (item if isinstance(item, dict) else {str(item): None} for item in given)
        return {name: new for mapping in mappings for name, new in mapping.items()}
    return given


def _split(text: str, separator: str) -> list[str]:
    """Outside parentheses, since a row can be called `er (lr=0.1, noise=0)`."""
    return [part.strip() for part in re.split(rf"{separator}(?![^(]*\))", text)]


Renamings = Annotated[dict[str, str | None] | None, BeforeValidator(_as_renamings)]
"""The names to show, in order, each with its new name or None."""


class Layout(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    rows: Renamings = None
    columns: Renamings = None
    caption: str | None = None
    label: str | None = None
    baseline: str | None = None
    reference: bool = False

    @field_validator("label")
    @classmethod
    def _plain(cls, label: str | None) -> str | None:
        if label is not None and not re.fullmatch(r"[\w:./+-]+", label):
            raise ValueError("a label has only letters, digits and : . / + - _")
        return label

    @classmethod
    def read(cls, file: str | Path | None, **given: Any) -> "Layout":
        """What is given, other than None, overrides the file."""
        stored = validate(cls, read_yaml(Path(file)), str(file)).model_dump() if file else {}
        return validate(cls, stored | {key: value for key, value in given.items() if value is not None})
