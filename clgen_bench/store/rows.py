"""One measurement, and the summary scores that follow from a run's measurements."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

Summary = dict[str, float | None]

_BESIDE_FID = ("copies", "fidelity", "cas", "cas_ceiling")
OF_IMAGES = ("ta_fid", "final_fid", *(f"final_{metric}" for metric in _BESIDE_FID))
"""The summary's scores that hold for one FID definition."""
MOSTLY_COPIES = 50
"""The percentage of `copies` above which a generator is flagged."""


class Row(NamedTuple):
    experience: int
    iteration: int
    metric: str
    variant: str | None
    task: int | None
    class_name: str | None
    value: float


class Measurement(NamedTuple):
    """A row before it has its place in training."""

    metric: str
    value: float
    variant: str | None = None
    task: int | None = None
    class_name: str | None = None

    def at(self, experience: int, iteration: int) -> Row:
        return Row(experience, iteration, self.metric, self.variant, self.task, self.class_name, self.value)


def variant_of(fid_variant: str | None, code: str | None) -> str | None:
    """A metric's rows carry all that defines it: the features that it is given, and a user's code."""
    return "+".join(filter(None, (fid_variant, code))) or None


def summarise(rows: Iterable[Row], fid_variant: str | None = None) -> Summary:
    """The scores of the experiences in `rows`, with the FID of one definition."""
    by_metric = defaultdict(list)
    for row in rows:
        by_metric[row.metric].append(row)
    fid_curves = task_fids(row for row in by_metric["fid"] if row.variant == fid_variant)
    curves = _by_task(by_metric["accuracy"])
    histories = _histories(by_metric["confusion"])
    last = max((row.experience for own in by_metric.values() for row in own), default=0)
    return {
        "ta_acc": _task_average(curves),
        "avg_acc": fmean(_own_last(curve) for curve in curves) if curves else None,
        "final_acc": curves[-1][-1].value if curves else None,
        "forgetting": fmean(max(each) - each[-1] for each in histories) if histories else None,
        "backward_transfer": fmean(each[-1] - each[0] for each in histories) if histories else None,
        "ta_fid": _task_average(_by_task(fid_curves)),
        "final_fid": fid_curves[-1].value if fid_curves else None,
        **{f"final_{metric}": mean_at(by_metric[metric], last, fid_variant) for metric in _BESIDE_FID},
        "state_bytes": max((int(row.value) for row in by_metric["state_bytes"]), default=None),
    }


def mean_at(rows: Iterable[Row], experience: int, variant: str | None) -> float | None:
    """Over the classes. None, and never an earlier value, if that experience was not measured."""
    values = [row.value for row in rows if (row.experience, row.variant) == (experience, variant)]
    return fmean(values) if values else None


def arrivals(rows: Iterable[Row]) -> dict[str | None, int]:
    """The experience in which each class is first measured."""
    first: dict[str | None, int] = {}
    for row in rows:
        first[row.class_name] = min(row.experience, first.get(row.class_name, row.experience))
    return first


def task_fids(class_fids: Iterable[Row]) -> list[Row]:
    """Each task's FID at each experience's end: the mean over its classes."""
    class_fids = list(class_fids)
    arrived = arrivals(class_fids)
    measurements = defaultdict(list)
    for row in sorted(class_fids, key=lambda row: arrived[row.class_name]):
        measurements[row.experience, row.iteration, row.variant].append(row)
    means = []
    for (experience, iteration, variant), rows in sorted(measurements.items()):
        tasks, fids = [arrived[row.class_name] for row in rows], [row.value for row in rows]
        for task in range(tasks[0], experience + 1):
            means.append(Row(experience, iteration, "fid", variant, task, None, fmean(fids[: bisect(tasks, task)])))
    return means


def _by_task(rows: Iterable[Row]) -> list[list[Row]]:
    curves = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.task, row.experience, row.iteration)):
        curves[row.task].append(row)
    return list(curves.values())


def _task_average(curves: list[list[Row]]) -> float | None:
    return fmean(fmean(row.value for row in curve) for curve in curves) if curves else None


def _own_last(curve: list[Row]) -> float:
    return [row.value for row in curve if row.experience == curve[0].experience][-1]


def _histories(confusion: list[Row]) -> list[list[float]]:
    """For each earlier experience, the accuracy on its classes at its own end and at each later one."""
    right: dict[tuple[int, str | None], float] = defaultdict(float)
    total: dict[tuple[int, str | None], float] = defaultdict(float)
    for row in confusion:
        total[row.experience, row.class_name] += row.value
        right[row.experience, row.class_name] += row.value * (row.variant == row.class_name)
    arrived = arrivals(confusion)
    recalls: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (experience, name), count in sorted(total.items()):
        recalls[arrived[name]][experience].append(100 * right[experience, name] / count)
    histories = [[fmean(group) for group in history.values()] for history in recalls.values()]
    return [history for history in histories if len(history) > 1]
