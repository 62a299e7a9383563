"""Things that users name: by an installed name, by `file.py:Name`, or as the class itself."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from clgen_bench.config.code import forget_files, load_file, showing_errors
from clgen_bench.errors import UserError, unknown


class Found(NamedTuple):
    name: str
    """The one that results carry."""
    cls: type
    installed: bool


@dataclass(frozen=True)
class Registry:
    kind: str
    group: str
    """Of entry points."""
    built_in: Mapping[str, str] = field(default_factory=dict)
    """Further names, each with its `module:Class`."""

    def installed(self) -> dict[str, EntryPoint]:
        points = {name: EntryPoint(name, address, self.group) for name, address in self.built_in.items()}
        for point in sorted(entry_points(group=self.group)):
            if points.setdefault(point.name, point).value != point.value:
                both = f"{points[point.name].value} and {point.value}"
                raise UserError(f"two installed packages offer the {self.kind} {point.name!r} ({both}); remove one")
        return points

    def summaries(self) -> dict[str, str]:
        """The first line of each module's docstring, read without running the module."""
        specs = {name: find_spec(point.module) for name, point in self.installed().items()}
        return {
            name: (ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) or "").partition("\n")[0]
            if spec and spec.origin
            else "(its module is missing)"
            for name, spec in specs.items()
        }

    def find(self, reference: str | type, afresh: bool = True) -> Found:
        """Unless `afresh`, a file joins those that have been loaded for the same run."""
        points = self.installed()
        if isinstance(reference, type):
            address = f"{reference.__module__}:{reference.__qualname__}"
            name = next((name for name, point in points.items() if point.value == address), None)
            return Found(name or reference.__name__, reference, installed=name is not None)
        if not isinstance(reference, str):
            raise UserError(f"a {self.kind} is given by its name or its class, not as a {type(reference).__name__}")
        if ":" in reference or reference.endswith(".py"):
            return self._from_file(reference, afresh)
        if reference not in points:
            raise unknown(self.kind, reference, points)
        with showing_errors():
            return Found(reference, points[reference].load(), installed=True)

    def _from_file(self, reference: str, afresh: bool) -> Found:
        file, _, name = reference.rpartition(":")
        if not file or not name.isidentifier():
            raise UserError(f"name the {self.kind}'s class too, as in {file or reference}:My{self.kind.title()}")
        if afresh:
            forget_files()
        classes = {key: value for key, value in vars(load_file(file)).items() if isinstance(value, type)}
        if name not in classes:
            raise unknown(f"class in {file}", name, classes)
        return Found(name, classes[name], installed=False)


STRATEGIES = Registry("strategy", "clgen_bench.strategies")
