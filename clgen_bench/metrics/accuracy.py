"""Task accuracy: the mean recall of a task's classes, with the arg max over those classes only."""

import torch
from torch import Tensor


def confusion(scores: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Counts by true class (rows) and predicted class, among the first `classes` classes."""
    among = labels < classes
    pairs = labels[among] * classes + scores[among, :classes].argmax(1)
    return torch.bincount(pairs, minlength=classes**2).view(classes, classes).cpu()


def task_accuracy(scores: Tensor, labels: Tensor, classes: int) -> float:
    counts = confusion(scores, labels, classes).double()
    return float(100 * (counts.diagonal() / counts.sum(1)).mean())


def measured_steps(steps: int, measurements: int) -> set[int]:
    """Evenly spaced, with the last step and without step 0."""
    return {-(-steps * index // measurements) for index in range(1, measurements + 1)}
