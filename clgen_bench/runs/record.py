"""What run.json says of a run, and whether a folder's run is the one asked for."""

from __future__ import annotations

import difflib
import hashlib
import platform
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clgen_bench.config.parsing import flatten
from clgen_bench.config.settings import BUDGET
from clgen_bench.errors import UserError
from clgen_bench.files import PARTIAL_SUFFIX
from clgen_bench.registry import BUILT_IN_PACKAGE
from clgen_bench.runs.plan import Plan
from clgen_bench.store.folder import DamagedRecord, Record, RunFolder

if TYPE_CHECKING:
    from clgen_bench.learners.strategy import Strategy

_LIBRARIES = ("torch", "torchvision", "avalanche-lib", "torch-fidelity", "timm", "numpy")
START_OVER = "to start over, use 'run --restart' or delete the folder; or choose another --out"


def new_record(plan: Plan, strategy: Strategy) -> Record:
    from clgen_bench.learners.inference import drawing_kind

    fid = strategy.evaluator.fid
    own_budget = [f"{key}={getattr(plan.settings, key)}" for key in BUDGET if plan.config[key] != plan.budget[key]]
    return {
        "format": 1,
        "status": "running",
        "config": plan.config,
        "changed": plan.changed,
        "budget": plan.budget,
        "departure": ", ".join(filter(None, [*own_budget, strategy.departure()])) or None,
        "experiences": plan.experiences,
        "image_shape": list(strategy.shape),
        "dataset_checksum": plan.data.checksum,
        "benchmark_file": str(file) if (file := plan.definition.user_file) else None,
        "strategy": {
            "installed": plan.method.installed,
            "draws": drawing_kind(strategy),
            "bound": strategy.bound,
            "source": plan.method.source,
        },
        "fid_variant": fid.variant if fid else None,
        "fid_definitions": {fid.variant: fid.definition} if fid else {},
        **environment(strategy),
        "summary": None,
    }


def environment(strategy: Strategy) -> dict[str, Any]:
    import torch

    cuda = strategy.device.type == "cuda"
    return {
        "code_version": code_version(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "device": strategy.device.type,
        "hardware": torch.cuda.get_device_name(strategy.device) if cuda else torch.cpu.get_capabilities()["cpu_name"],
        "threads": torch.get_num_threads(),
        "precision": strategy.precision,
    }


@cache
def code_version() -> str:
    digest = hashlib.sha256()
    for package in ("clgen_bench", BUILT_IN_PACKAGE):
        for file in sorted(Path(str(files(package))).rglob("*.py")):
            digest.update(file.read_bytes())
    return f"{version('clgen-bench')}+{digest.hexdigest()[:8]}"


def earlier_record(plan: Plan, folder: RunFolder, restart: bool = False) -> Record | None:
    """The record of this very run, if it has begun and is not to start over. Any other run is refused."""
    if not folder.record_file.exists():
        if foreign := [file for file in folder.own_files() if file.suffix != PARTIAL_SUFFIX]:
            raise UserError(f"{foreign[0]} belongs to no run and would be overwritten; choose another --out")
        return None
    try:
        record = folder.read_record()
    except DamagedRecord as error:
        if restart:
            return None
        raise UserError(f"{error}; {START_OVER}") from None
    if restart:
        return None
    # A setting that came with a later version of the code has a default that does what the earlier one did.
    defaults = type(plan.settings).model_construct().model_dump(mode="json", warnings=False)
    there = _identity(defaults | record["config"], record["experiences"], record["dataset_checksum"])
    here = _identity(plan.config, plan.experiences, plan.data.checksum)
    if changes := [
        f"{key} is {there[key]} there, {value} here" for key, value in here.items() if there.get(key, value) != value
    ]:
        raise UserError(f"{folder.path} holds another run ({'; '.join(changes)}); {START_OVER}")
    if unseen := plan.changed.keys() - there.keys():
        raise UserError(f"{folder.path} holds a run without the setting {min(unseen)}; {START_OVER}")
    require_same_source(record, plan.method.source, f"{folder.path} holds a run of", START_OVER)
    return record


def require_same_source(record: Record, source: str | None, subject: str, fix: str) -> None:
    if (saved := record["strategy"]["source"]) != source:
        old, new = (saved or "").splitlines(), (source or "").splitlines()
        diff = "\n".join(list(difflib.unified_diff(old, new, "in the run", "now", n=1, lineterm=""))[:40])
        raise UserError(f"{subject} another version of the strategy's file; {fix}\n{diff}")


def _identity(config: dict[str, Any], experiences: list[list[str]], checksum: str) -> dict[str, Any]:
    data = {"the experiences' size": list(map(len, experiences)), "the data's checksum": checksum[:12]}
    return flatten(config) | data
