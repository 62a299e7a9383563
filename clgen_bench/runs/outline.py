"""What can be said of a strategy without running it. For a built-in one, that needs neither its file nor torch."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from clgen_bench.config.registry import STRATEGIES
from clgen_bench.config.settings import Settings
from clgen_bench.runs.written import BUILT_IN
from clgen_bench.store.syntax import digest

if TYPE_CHECKING:
    from clgen_bench.learners.contract import Drawing

FOLDER = Path(str(files(BUILT_IN)))
FILE = FOLDER / "outlines.json"
"""`make release` writes it from the classes themselves."""


@dataclass(frozen=True)
class CodeId:
    digest: str | None
    """None for a built-in strategy as it was released, and for Avalanche's."""
    listing: str | None
    file: str | None
    """The digest of its file's syntax, if that file is all of it. Format 1 knew a strategy by this."""
    unknown: str | None
    """Why the digest may miss something."""

    @property
    def record(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in ("digest", "file", "listing", "unknown")}


@dataclass(frozen=True)
class Outline:
    name: str
    """The one that results carry."""
    code: CodeId
    settings_type: type[Settings]
    profiles: Mapping[str, Mapping[str, Any]]
    draws: Drawing

    @property
    def file_text(self) -> str | None:
        """Of its class, if that has been imported."""
        return None


def released_outline(reference: str | type) -> Outline | None:
    """None unless it names a built-in strategy that is as released. Its own settings have defaults, but no types."""
    if not (isinstance(reference, str) and (stored := _stored().get(reference))):
        return None
    point = STRATEGIES.installed().get(reference)
    # What has been imported may have been patched, and costs no more time.
    if not point or point.value != stored["class"] or point.module in sys.modules:
        return None
    if not all(map(find_spec, stored["imports"])):
        return None
    own: dict[str, Any] = {key: (Any, Field(**field)) for key, field in stored["settings"].items()}
    settings_type = create_model("Settings", __base__=Settings, **own)
    return Outline(reference, CodeId(**stored["code"]), settings_type, stored["profiles"], stored["draws"])


def sources_digest() -> str:
    return digest([file.read_text("utf-8") for file in sorted(FOLDER.glob("*.py"))])


@cache
def _stored() -> dict[str, Any]:
    content = json.loads(FILE.read_bytes())
    return content["strategies"] if content["sources"] == sources_digest() else {}
