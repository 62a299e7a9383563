"""The fixed classifier behind `fidelity` and `cas`."""

from collections.abc import Iterable

import torch
from torch import Tensor

_RIDGE = 0.1
"""Of the features' mean variance. It keeps the fit defined where a class has few distinct images."""


class LinearDiscriminant:
    """Gaussian classes of equal weight with one covariance. It has a closed form, so no seed or schedule matters."""

    def __init__(self, features_by_label: Iterable[Tensor]) -> None:
        """A label without features is never predicted."""
        labels, means, within = [], [], torch.zeros((), dtype=torch.float64)
        for label, features in enumerate(features_by_label):
            if len(features):
                labels.append(label)
                means.append(features.double().mean(0))
                centred = features - means[-1]
                within = within + centred.T @ centred / len(features)
        centres, within = torch.stack(means), within / len(labels)
        variance = (within.diagonal() + centres.var(0, correction=0)).mean()
        ridge = _RIDGE * (float(variance) or 1) * torch.eye(len(within), dtype=torch.float64)
        self._labels = torch.tensor(labels)
        self._weights = torch.linalg.solve(within + ridge, centres.T)
        self._offsets = (centres.T * self._weights).sum(0) / 2

    def recall(self, features: Tensor, label: int) -> float:
        """The percentage of `features` that it takes for `label`."""
        predicted = self._labels[(features.double() @ self._weights - self._offsets).argmax(1)]
        return 100 * int((predicted == label).sum()) / len(features)
