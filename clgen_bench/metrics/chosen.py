"""A metric as a run uses it: under its name, tied to its code, and with its answers checked."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from clgen_bench.config.code import FileScope, showing_errors
from clgen_bench.errors import UserError
from clgen_bench.metrics.interface import ImageMetric, Metric, Predictions, Samples
from clgen_bench.store.rows import variant_of


@dataclass(frozen=True)
class Chosen:
    name: str
    cls: type[Metric]
    code: str | None = None
    """The id of a user's code; None for ours."""
    scope: FileScope = field(default_factory=FileScope, compare=False)

    @property
    def of_images(self) -> bool:
        return issubclass(self.cls, ImageMetric)

    def variant(self, fid_variant: str | None) -> str | None:
        return variant_of(fid_variant if self.of_images else None, self.code)

    def definition(self, fid_variant: str | None) -> dict[str, Any]:
        """All that a report needs, so that it never runs the code."""
        declared = {key: getattr(self.cls, key) for key in ("title", "higher_is_better", "digits")}
        return {"name": self.name, "code": self.code, "fid_variant": fid_variant if self.of_images else None} | declared

    def create(self, *arguments: Any) -> Any:
        with self.scope.entered(), showing_errors():
            return self.cls(*arguments)

    def score(self, metric: Any, given: Predictions | Samples) -> float | None:
        if self.code:  # or one that works in place would change what the next one gets
            given = deepcopy(given)
        with self.scope.entered(), showing_errors():
            value = metric.measure(given)
        if value is None:
            return None
        if not (hasattr(value, "__float__") and math.prod(getattr(value, "shape", ())) == 1):
            raise UserError(f"the metric {self.name} must return one number or None, not this {type(value).__name__}")
        if not math.isfinite(number := float(value.item() if hasattr(value, "item") else value)):
            raise UserError(f"the metric {self.name} returned {number}; return None where it is not defined")
        return number
