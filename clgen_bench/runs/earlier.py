"""Whether a folder's run is the one asked for. It needs no torch, so that a finished run is found at once."""

import difflib
import hashlib
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from clgen_bench.config.parsing import flatten
from clgen_bench.data.dataset import Dataset
from clgen_bench.errors import UserError
from clgen_bench.files import PARTIAL_SUFFIX
from clgen_bench.runs.outline import Outline
from clgen_bench.runs.plan import Draft, Plan, Task
from clgen_bench.runs.progress import Say
from clgen_bench.runs.written import BUILT_IN
from clgen_bench.store.folder import DamagedRecord, RunFolder
from clgen_bench.store.migration import Record
from clgen_bench.store.syntax import fingerprint, parsed

_DIFF_LINES = 40
START_OVER = "to start over, use 'run --restart' or delete the folder; or choose another --out"
TO_SCORE = "to score"
"""The status, never stored, of a finished run that lacks a metric which is asked for now."""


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


def as_stored(plan: Plan, record: Record | None) -> Plan:
    """With its images in the order in which that run had them."""
    return replace(plan, data=_data_as_stored(plan, record)) if record else plan


def _data_as_stored(task: Task, record: Record) -> Dataset:
    if task.data.checksum == record["dataset_checksum"]:
        return task.data
    return task.definition.load_matching(record["dataset_checksum"], task.request.data_dir) or task.data


def earlier_record(plan: Draft, folder: RunFolder, restart: bool = False) -> Record | None:
    """The record of this very run, if it has begun and is not to start over. Any other run is refused."""
    if not (record := stored_record(folder, restart)):
        return None
    if record["imported"]:
        raise UserError(f"{folder.path} holds imported results; {START_OVER}")
    # A setting that the user's file has gained since has a default that does what its code did before.
    defaults = type(plan.settings).model_construct().model_dump(mode="json", warnings=False)
    there = _identity(defaults | record["config"], record["experiences"], record["dataset_checksum"])
    here = _identity(plan.config, plan.experiences, _data_as_stored(plan, record).checksum)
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
    if record["status"] == "finished" and plan.protocol.extra_metrics:
        from clgen_bench.runs.extra_metrics import extra_metrics, is_scored  # with torch

        if not is_scored(record, extra_metrics(plan.protocol, bool(plan.method.draws))):
            return record | {"status": TO_SCORE}
    return record


def reused(folder: RunFolder, say: Say) -> RunFolder:
    record = folder.read_record()
    old = record["code_version"] != code_version()
    version = f", from version {record['code_version']} of clgen-bench and not this one" if old else ""
    say(f"reusing the finished run in {folder.path}{version}; --restart trains it again")
    return folder


def code_difference(record: Record, method: Outline) -> str | None:
    """None if the run is of this code as far as it knows. Otherwise the lines that differ."""
    saved, old, new = record["code"], record["code"]["listing"], method.code.listing
    if _knows_only_its_file(record):
        text = method.file_text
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


def _doubt(record: Record, method: Outline) -> str | None:
    if _knows_only_its_file(record) and method.code.file is None:
        return "it is from a version that did not record the files that a strategy imports"
    return method.code.unknown


def _knows_only_its_file(record: Record) -> bool:
    return record["code"]["file"] is not None and record["code"]["listing"] is None


def _identity(config: dict[str, Any], experiences: list[list[str]], checksum: str) -> dict[str, Any]:
    data = {"the experiences' size": list(map(len, experiences)), "the data's checksum": checksum[:12]}
    return flatten(config) | data
