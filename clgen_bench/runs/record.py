"""What run.json says of a run, and whether a folder's run is the one asked for."""

from __future__ import annotations

import difflib
import hashlib
import platform
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from clgen_bench.config.parsing import flatten
from clgen_bench.config.settings import BUDGET
from clgen_bench.data.images import ImageShape
from clgen_bench.errors import UserError
from clgen_bench.files import PARTIAL_SUFFIX
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.cost import Cost, departures
from clgen_bench.metrics.scorer import Scorer
from clgen_bench.runs.extra_metrics import extra_metrics, is_scored
from clgen_bench.runs.identity import file_text
from clgen_bench.runs.methods import Method
from clgen_bench.runs.plan import Plan, Task
from clgen_bench.runs.written import BUILT_IN
from clgen_bench.store.folder import DamagedRecord, RunFolder
from clgen_bench.store.migration import FORMAT, Record
from clgen_bench.store.syntax import fingerprint, parsed

_LIBRARIES = ("torch", "torchvision", "avalanche-lib", "torch-fidelity", "timm", "numpy")
_DIFF_LINES = 40
START_OVER = "to start over, use 'run --restart' or delete the folder; or choose another --out"
TO_SCORE = "to score"
"""The status, never stored, of a finished run that lacks a metric which is asked for now."""


def task_record(task: Task, scorer: Scorer) -> Record:
    """All that does not depend on who learns."""
    return {
        "format": FORMAT,
        "status": "running",
        "started": datetime.now(UTC).isoformat(),
        "config": task.config,
        "changed": task.configuration.changed,
        "budget": task.configuration.budget,
        "departure": None,
        "measured": None,
        "imported": False,
        "experiences": task.experiences,
        "image_shape": list(task.data.train.images.shape[1:]),
        "dataset_checksum": task.data.checksum,
        "test_set": task.test_set,
        "benchmark_file": str(file) if (file := task.definition.user_file) else None,
        "fid_variant": scorer.fid_variant,
        "fid_definitions": {scorer.fid.variant: scorer.fid.definition} if scorer.fid else {},
        "metric_definitions": scorer.definitions,
        "summary": None,
    }


def new_record(plan: Plan, learner: Learner, scorer: Scorer) -> Record:
    method, budget = plan.method, plan.configuration.budget
    own_budget = [f"{key}={plan.config[key]}" for key in BUDGET if plan.config[key] != budget[key]]
    bound = getattr(method.cls, "bound", None)
    return (
        task_record(plan, scorer)
        | {
            "departure": ", ".join(filter(None, [*own_budget, learner.departure()])) or None,
            "strategy": {"installed": method.installed, "draws": method.draws, "bound": bound, "source": method.source},
            "code": method.code.record,
        }
        | environment(learner)
    )


def measured(costs: Sequence[Cost], record: Record) -> dict[str, Any] | None:
    if len(costs) < len(record["experiences"]):  # it began before runs measured themselves
        return None
    lists = {key: [asdict(cost)[key] for cost in costs] for key in ("steps", "updates", "images")}
    found = departures(costs, record["budget"], ImageShape(*record["image_shape"]), bool(record["strategy"]["draws"]))
    lists["backbones"] = sorted({name for cost in costs for name in cost.backbones})
    return lists | {"weights": max(cost.weights for cost in costs), "departures": found}


def environment(learner: Learner) -> dict[str, Any]:
    cuda = learner.device.type == "cuda"
    return {
        "code_version": code_version(),
        "versions": library_versions(),
        "device": learner.device.type,
        "hardware": torch.cuda.get_device_name(learner.device) if cuda else torch.cpu.get_capabilities()["cpu_name"],
        "threads": torch.get_num_threads(),
        "precision": learner.precision,
    }


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@cache
def code_version() -> str:
    digest = hashlib.sha256()
    for package in ("clgen_bench", BUILT_IN):
        for file in sorted(Path(str(files(package))).rglob("*.py")):
            digest.update(file.read_bytes())
    return f"{version('clgen-bench')}+{digest.hexdigest()[:8]}"


def stored_record(folder: RunFolder, restart: bool) -> Record | None:
    """Of the run that the folder holds, unless that is to be replaced. Another program's files never are."""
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
    return None if restart else record


def earlier_record(plan: Plan, folder: RunFolder, restart: bool = False) -> Record | None:
    """The record of this very run, if it has begun and is not to start over. Any other run is refused."""
    if not (record := stored_record(folder, restart)):
        return None
    if record["imported"]:
        raise UserError(f"{folder.path} holds imported results; {START_OVER}")
    # A setting that the user's file has gained since has a default that does what its code did before.
    defaults = type(plan.settings).model_construct().model_dump(mode="json", warnings=False)
    there = _identity(defaults | record["config"], record["experiences"], record["dataset_checksum"])
    here = _identity(plan.config, plan.experiences, plan.data.checksum)
    changes = [
        f"{key} is {there[key]} there, {value} here" for key, value in here.items() if there.get(key, value) != value
    ]
    if changes:
        raise UserError(f"{folder.path} holds another run ({'; '.join(changes)}); {START_OVER}")
    if unseen := plan.configuration.changed.keys() - there.keys():
        raise UserError(f"{folder.path} holds a run without the setting {min(unseen)}; {START_OVER}")
    difference = code_difference(record, plan.method)
    if difference is not None and record["status"] == "failed" and not folder.model_file(1).exists():
        return None  # the code has been mended, and the run had not got through one experience
    if difference is not None:
        raise UserError(
            f"{folder.path} holds a run of another version of the strategy's code; {START_OVER}{difference}"
        )
    if doubt := _doubt(record, plan.method):
        raise UserError(f"{folder.path} holds a run that may be of other code: {doubt}; {START_OVER}")
    if record["status"] == "finished" and not is_scored(record, extra_metrics(plan.protocol, bool(plan.method.draws))):
        return record | {"status": TO_SCORE}
    return record


def code_difference(record: Record, method: Method) -> str | None:
    """None if the run is of this code as far as it knows. Otherwise the lines that differ."""
    saved, old, new = record["code"], record["code"]["listing"], method.code.listing
    if _knows_only_its_file(record):
        text = file_text(method.cls)
        same = text is not None and fingerprint(parsed(text)) == saved["file"]
        old, new = record["strategy"]["source"], text
    else:
        same = saved["digest"] == method.code.digest
    if same:
        return None
    if not (old and new):
        return f"\n{'It' if new else 'This'} is the built-in strategy as released, and the other has been edited."
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "in the run", "now", n=1, lineterm="")
    return "".join(f"\n{line}" for line in list(lines)[:_DIFF_LINES])


def _doubt(record: Record, method: Method) -> str | None:
    if _knows_only_its_file(record) and method.code.file is None:
        return "it is from a version that did not record the files that a strategy imports"
    return method.code.unknown


def _knows_only_its_file(record: Record) -> bool:
    return record["code"]["file"] is not None and record["code"]["listing"] is None


def _identity(config: dict[str, Any], experiences: list[list[str]], checksum: str) -> dict[str, Any]:
    data = {"the experiences' size": list(map(len, experiences)), "the data's checksum": checksum[:12]}
    return flatten(config) | data
