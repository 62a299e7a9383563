"""checkpoint.pt and the saved models: tensors and plain data only."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from clgen_bench.checkpoints.snapshot import Snapshot
from clgen_bench.errors import UserError
from clgen_bench.files import write
from clgen_bench.learners.contract import Midway
from clgen_bench.learners.cost import Cost
from clgen_bench.runs.earlier import START_OVER
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.rows import Row


@dataclass
class Checkpoint:
    config: dict[str, Any]
    experiences_done: int = 0
    carried: Snapshot | None = None
    """The state after the last finished experience."""
    midway: Midway | None = None
    rows: list[Row] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    train_seconds: float = 0.0
    eval_seconds: float = 0.0

    def save(self, path: Path) -> None:
        models = RunFolder(path.parent).models
        carried = self.carried and _fields(self.carried, models)
        content = vars(self) | {"carried": carried, "rows": list(map(tuple, self.rows))}
        content["costs"] = list(map(vars, self.costs))
        if self.midway:
            before, now = self.carried.tensors if self.carried else {}, _fields(self.midway.snapshot, models)
            # What has not changed, such as stored images, is written once.
            tensors = {
                name: before[name] if name in before and _identical(before[name], tensor) else tensor
                for name, tensor in now["tensors"].items()
            }
            content["midway"] = vars(self.midway) | {"snapshot": now | {"tensors": tensors}}
        torch.save(content, buffer := io.BytesIO())  # straight to a file, it would hide why a write failed
        write(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        models = RunFolder(path.parent).models
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums
                if member := archive.testzip():
                    raise ValueError(f"wrong checksum in {member}")
            saved = torch.load(path, "cpu", weights_only=True)
            saved["rows"] = [Row(*row) for row in saved["rows"]]
            saved["costs"] = [Cost(**cost) for cost in saved.get("costs", [])]
            saved["carried"] = saved["carried"] and _snapshot(saved["carried"], models)
            if midway := saved["midway"]:
                saved["midway"] = Midway(**midway | {"snapshot": _snapshot(midway["snapshot"], models)})
            return cls(**saved)
        except Exception as error:
            reason = str(error).partition("\n")[0][:100]
            raise UserError(f"the checkpoint {path} is damaged ({reason}); {START_OVER}") from None


def _identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)


def save_model(path: Path, snapshot: Snapshot) -> None:
    fields = _fields(snapshot, path.parent)
    tensors = fields.pop("tensors")
    write(path, safetensors.torch.save(tensors, {key: json.dumps(value) for key, value in fields.items()}))


def load_model(path: Path) -> Snapshot:
    try:
        with safetensors.safe_open(path, "pt") as file:
            described = {key: json.loads(text) for key, text in file.metadata().items()}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _snapshot(described | {"tensors": tensors}, path.parent)
    except (OSError, safetensors.SafetensorError, ValueError, AttributeError, TypeError, KeyError) as error:
        raise UserError(f"the saved model {path} is missing or damaged ({error})") from None


def _fields(snapshot: Snapshot, models: Path) -> dict[str, Any]:
    """To be saved. Frozen weights go to a file that is named after its content, and so is written once."""
    fields = {key: value for key, value in vars(snapshot).items() if key != "frozen"}
    if not snapshot.frozen:
        return fields
    tensors = dict(snapshot.tensors)
    content = safetensors.torch.save({str(index): tensors.pop(name) for index, name in enumerate(snapshot.frozen)})
    if not (file := models / _frozen_name(content)).exists():
        write(file, content)
    return fields | {"tensors": tensors, "frozen": snapshot.frozen, "frozen_file": file.name}


def _snapshot(fields: dict[str, Any], models: Path) -> Snapshot:
    if name := fields.pop("frozen_file", None):
        content = (models / Path(name).name).read_bytes()
        if _frozen_name(content) != name:
            raise ValueError(f"wrong checksum of {name}")
        frozen = safetensors.torch.load(content)
        fields["tensors"] |= {key: frozen[str(index)] for index, key in enumerate(fields["frozen"])}
    return Snapshot(**fields)


def _frozen_name(content: bytes) -> str:
    return f"frozen-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
