"""checkpoint.pt and the saved models: tensors and plain data only."""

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
from clgen_bench.runs.record import START_OVER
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
        content = vars(self) | {"carried": self.carried and vars(self.carried), "rows": list(map(tuple, self.rows))}
        content["costs"] = list(map(vars, self.costs))
        if self.midway:
            before = self.carried.tensors if self.carried else {}
            # What has not changed, such as stored images, is written once.
            tensors = {
                name: before[name] if name in before and _identical(before[name], tensor) else tensor
                for name, tensor in self.midway.snapshot.tensors.items()
            }
            content["midway"] = vars(self.midway) | {"snapshot": vars(self.midway.snapshot) | {"tensors": tensors}}
        torch.save(content, buffer := io.BytesIO())  # straight to a file, it would hide why a write failed
        write(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums
                if member := archive.testzip():
                    raise ValueError(f"wrong checksum in {member}")
            saved = torch.load(path, "cpu", weights_only=True)
            saved["rows"] = [Row(*row) for row in saved["rows"]]
            saved["costs"] = [Cost(**cost) for cost in saved.get("costs", [])]
            saved["carried"] = saved["carried"] and Snapshot(**saved["carried"])
            if midway := saved["midway"]:
                saved["midway"] = Midway(**midway | {"snapshot": Snapshot(**midway["snapshot"])})
            return cls(**saved)
        except Exception as error:
            reason = str(error).partition("\n")[0][:100]
            raise UserError(f"the checkpoint {path} is damaged ({reason}); {START_OVER}") from None


def _identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)


def save_model(path: Path, snapshot: Snapshot) -> None:
    described = {key: json.dumps(value) for key, value in vars(snapshot).items() if key != "tensors"}
    write(path, safetensors.torch.save(snapshot.tensors, described))


def load_model(path: Path) -> Snapshot:
    try:
        with safetensors.safe_open(path, "pt") as file:
            described = {key: json.loads(text) for key, text in file.metadata().items()}
            return Snapshot(tensors={name: file.get_tensor(name) for name in file.keys()}, **described)  # noqa: SIM118
    except (OSError, safetensors.SafetensorError, ValueError, AttributeError, TypeError) as error:
        raise UserError(f"the saved model {path} is missing or damaged ({error})") from None
