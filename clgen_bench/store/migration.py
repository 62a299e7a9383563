"""Brings a stored record up to date as it is read, so that no other code knows of older ones."""

import json
import zipfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from clgen_bench.config.protocol import Protocol
from clgen_bench.config.settings import BUDGET, Settings
from clgen_bench.store.syntax import digest, fingerprint, parsed

FORMAT = 2
Record = dict[str, Any]


@cache
def released() -> dict[str, Any]:
    """The built-in strategies' `modules` as they were released, and the `defaults` of their settings."""
    return json.loads((files("clgen_strategies") / "released.json").read_bytes())


def up_to_date(record: Record, folder: Path) -> Record:
    if record["format"] == 1:
        record = _from_format_1(record, folder)
    record.setdefault("metric_definitions", [])
    # A new setting's default does what the code did before it had that setting.
    own = released()["defaults"].get(record["config"]["strategy"], {}) if record["strategy"]["installed"] else {}
    defaults = Settings().model_dump(mode="json") | Protocol().model_dump(mode="json") | own
    budget = _filled(record["budget"], {key: defaults[key] for key in BUDGET})
    return record | {"config": _filled(record["config"], defaults), "budget": budget}


def _filled(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    nested = {key: _filled(values.get(key, {}), inner) for key, inner in defaults.items() if key == "fid"}
    return values | {key: value for key, value in defaults.items() if key not in values} | nested


def _from_format_1(record: Record, folder: Path) -> Record:
    source = record["strategy"]["source"]
    interactive = source and source.startswith("# defined interactively")
    file = source and (digest(source) if interactive else fingerprint(parsed(source)))
    if record["config"].get("average") and _has_batch_norm(folder):
        raw = {"average_statistics": False}
        record = record | {"config": record["config"] | raw, "changed": record["changed"] | raw}
    return record | {
        "format": FORMAT,
        "code": {"digest": file, "file": file, "listing": None, "unknown": None},
        "measured": None,
        "imported": False,
        "test_set": {"held_out": None, "copies": None, "images": None},
    }


def _has_batch_norm(folder: Path) -> bool:
    """By the names of the saved tensors, which both kinds of file have in a header."""
    model, checkpoint = folder / "models/experience-1.safetensors", folder / "checkpoint.pt"
    if model.exists():
        with model.open("rb") as file:
            return b"running_mean" in file.read(min(int.from_bytes(file.read(8), "little"), model.stat().st_size))
    if zipfile.is_zipfile(checkpoint):
        with zipfile.ZipFile(checkpoint) as archive:
            return any(b"running_mean" in archive.read(name) for name in archive.namelist() if name.endswith(".pkl"))
    return False
