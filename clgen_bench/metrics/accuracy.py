"""Task accuracy: the mean recall of a task's classes, with the arg max over those classes only."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clgen_bench.store.rows import Measurement


def confusion(scores: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Counts by true class (rows) and predicted class, among the first `classes` classes."""
    among = labels < classes
    pairs = labels[among] * classes + scores[among, :classes].argmax(1)
    return torch.bincount(pairs, minlength=classes**2).view(classes, classes).cpu()


def task_accuracy(scores: Tensor, labels: Tensor, classes: int) -> float:
    counts = confusion(scores, labels, classes).double()
    return float(100 * (counts.diagonal() / counts.sum(1)).mean())


def accuracies(scores: Tensor, labels: Tensor, seen: Sequence[int]) -> list[Measurement]:
    """Of each task so far, given how many classes it has."""
    return [Measurement("accuracy", task_accuracy(scores, labels, n), task=task) for task, n in enumerate(seen, 1)]


def confusions(scores: Tensor, labels: Tensor, names: Sequence[str]) -> list[Measurement]:
    counts = confusion(scores, labels, scores.shape[1])
    return [
        Measurement("confusion", int(counts[true, predicted]), names[predicted], class_name=names[true])
        for true, predicted in counts.nonzero().tolist()
    ]


def measured_steps(steps: int, measurements: int) -> set[int]:
    """Evenly spaced, with the last step and without step 0."""
    return {-(-steps * index // measurements) for index in range(1, measurements + 1)}
