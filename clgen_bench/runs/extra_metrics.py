"""From what a user typed for a metric to a checked class, with the id of its code."""

import inspect
import re
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version

from clgen_bench.config.code import FileScope, showing_errors
from clgen_bench.config.protocol import Protocol
from clgen_bench.config.registry import Registry
from clgen_bench.errors import UserError, unknown
from clgen_bench.metrics.chosen import Chosen
from clgen_bench.metrics.interface import ClassMetric, Metric, PredictionMetric, SampleMetric
from clgen_bench.metrics.scorer import BUILT_IN
from clgen_bench.runs.identity import Code
from clgen_bench.store.migration import Record
from clgen_bench.store.syntax import digest

METRICS = Registry("metric", "clgen_bench.metrics")
_OURS = {each.name: each for each in BUILT_IN}
_TAKEN = {*_OURS, "accuracy", "acc", "confusion", "logged", "samples", "real", "floor", "fid_floor", "state_bytes"}
"""By rows of metrics.csv, or after `final_` by scores."""


def extra_metrics(protocol: Protocol, draws: bool) -> list[Chosen]:
    """One that only classifies skips the metrics of images, so that a sweep can have strategies of both kinds."""
    chosen = [each for each in find_metrics(protocol.extra_metrics) if draws or not each.of_images]
    if protocol.fid.extractor == "none" and (names := [each.name for each in chosen if each.of_images]):
        raise UserError(f"the metric {names[0]} measures images, so it needs an extractor, as in --fid resnet18")
    return chosen


def is_scored(record: Record, extras: Iterable[Chosen]) -> bool:
    """Whether a finished run's summary has all these metrics, as their code is now."""
    own = (each for each in record["metric_definitions"] if each["fid_variant"] in (None, record["fid_variant"]))
    codes = {each["name"]: each["code"] for each in own}
    return all(f"final_{each.name}" in record["summary"] and codes.get(each.name) == each.code for each in extras)


def find_metrics(references: Iterable[str | type]) -> list[Chosen]:
    found: dict[str, Chosen] = {}
    for each in map(_find, references):
        if found.setdefault(each.name, each).code != each.code:
            raise UserError(f"two metrics are called {each.name!r}; give one of the classes another `name`")
    return sorted(found.values(), key=lambda each: each.name)  # so that the order of flags changes no file


def _find(reference: str | type) -> Chosen:
    if ours := next((each for each in BUILT_IN if reference in (each.name, each.cls)), None):
        return ours
    known = [*_OURS, *METRICS.installed()]
    if isinstance(reference, str) and reference not in known and not re.search(r":|\.py$", reference):
        raise unknown("metric", reference, known)
    with (scope := FileScope()).entered(), showing_errors():
        name, cls, installed = METRICS.find(reference)
        _require_interface(cls)
        code = Code.of(cls)
    if code.unknown:
        raise UserError(f"the metric {name} could not be told from another version of itself: {code.unknown}")
    name = vars(cls).get("name") or (name if installed else re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower())
    if not (isinstance(name, str) and re.fullmatch(r"[^\W\d][\w-]*", name)) or name in _TAKEN:
        why = "that name is taken" if str(name) in _TAKEN else "a name is one word that begins with a letter"
        raise UserError(f"a metric cannot be called {name!r}: {why}; give {cls.__name__} another `name`")
    return Chosen(name, cls, f"code-{(code.digest or _release_of(cls))[:8]}", scope)


def _release_of(cls: type) -> str:
    """A published package's code is known by its version."""
    distributions = sorted(packages_distributions().get(cls.__module__.partition(".")[0], []))
    return digest([cls.__module__, cls.__qualname__, *map(version, distributions)])


def _require_interface(cls: type[Metric]) -> None:
    if not issubclass(cls, PredictionMetric | ClassMetric | SampleMetric):
        raise UserError(f"{cls.__name__} must be a subclass of PredictionMetric, ClassMetric or SampleMetric")
    lacks = {
        "a method `measure`": inspect.isabstract(cls),
        "a `title` for tables": not (isinstance(title := getattr(cls, "title", None), str) and title.strip()),
        "`higher_is_better`: True, False or None": not isinstance(getattr(cls, "higher_is_better", 0), bool | None),
        "`digits` from 0 to 12": not (type(cls.digits) is int and 0 <= cls.digits <= 12),
    }
    if missing := [what for what, lacking in lacks.items() if lacking]:
        raise UserError(f"the metric {cls.__name__} needs {' and '.join(missing)}")
    try:
        inspect.signature(cls).bind(*([] if issubclass(cls, PredictionMetric) else ["real"]))
    except TypeError:
        given = "no arguments" if issubclass(cls, PredictionMetric) else "one argument, the real images"
        raise UserError(f"the metric {cls.__name__} is created with {given}, which its __init__ refuses") from None
