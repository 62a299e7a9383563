"""What run.json says of a run."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from clgen_bench.config.settings import BUDGET
from clgen_bench.data.images import ImageShape
from clgen_bench.devices.hardware import hardware_name
from clgen_bench.learners.contract import Learner
from clgen_bench.learners.cost import Cost, departures
from clgen_bench.metrics.scorer import Scorer
from clgen_bench.runs.earlier import code_version
from clgen_bench.runs.plan import Plan, Task
from clgen_bench.store.migration import FORMAT, Record

_LIBRARIES = ("torch", "torchvision", "avalanche-lib", "torch-fidelity", "timm", "numpy")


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
    return {
        "code_version": code_version(),
        "versions": library_versions(),
        "device": learner.device.type,
        "hardware": hardware_name(learner.device),
        "threads": torch.get_num_threads(),
        "precision": learner.precision,
    }


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
