"""How the weights start when new classes arrive."""

from collections.abc import Callable, Iterable
from typing import Any, get_args

import torch
from avalanche.core import SupervisedPlugin
from torch import Tensor

from clgen_bench.config.settings import Initialisation
from clgen_bench.errors import unknown
from clgen_bench.learners.adapter import learner_of
from clgen_bench.nets.chosen import Backbone
from clgen_bench.nets.generators import Generator
from clgen_bench.nets.layers import ClassRows


class ClassInitialisation(SupervisedPlugin):
    """Starts each new class from the old class that it most resembles.

    The ablations draw everything afresh ("random-all"), or what depends on the classes ("random-exclusive").
    What depends on the classes is every `ClassRows`, or the tensors that `rows(strategy)` gives, one row a class.
    """

    def __init__(self, mode: Initialisation = "improved", rows: Callable[[Any], Iterable[Tensor]] | None = None):
        super().__init__()
        if mode not in get_args(Initialisation):
            raise unknown("initialisation", mode, get_args(Initialisation))
        self.mode, self.rows = mode, rows

    def before_training_exp(self, strategy: Any, **kwargs: Any) -> None:
        learner = learner_of(strategy)
        data = learner.real_images()
        if not (old_classes := int(data.labels.min())):
            return
        modules = [
            module for module in learner.modules() if any(weight.requires_grad for weight in module.parameters())
        ]
        rows = [module.weight for module in modules if isinstance(module, ClassRows)]
        tensors = list(self.rows(strategy)) if self.rows else rows
        if self.mode == "improved":
            start_from_donors(tensors, learner.score_classes(data, old_classes), data.labels)
            return
        exclusive = set(tensors)
        for module in modules:
            # A label that joins the noise is an input of the first layer, so all of that layer depends on the classes.
            if isinstance(module, Generator) and module.label_rows and module.label_rows.weight in exclusive:
                exclusive.add(module.project.weight)
        backbones = [module for module in modules if isinstance(module, Backbone)]
        parts = {part for backbone in backbones for part in backbone.modules()}
        for backbone in backbones if self.mode == "random-all" else []:
            backbone.start_again()
        for module in modules:
            if (
                module not in parts
                and hasattr(module, "reset_parameters")
                and (self.mode == "random-all" or exclusive & set(module.parameters(recurse=False)))
            ):
                module.reset_parameters()  # type: ignore[operator]


@torch.no_grad()
def start_from_donors(tensors: Iterable[Tensor], old_scores: Tensor, labels: Tensor) -> None:
    """Each label's row becomes that of the old class most often predicted for it, plus noise of half its spread."""
    predicted = old_scores.argmax(1)
    donors = {label: int(predicted[labels == label].bincount().argmax()) for label in labels.unique().tolist()}
    for tensor in tensors:
        for label, donor in donors.items():
            row = tensor[donor]  # a bias has no spread, so it is copied
            tensor[label] = row + torch.randn_like(row) * row.std(correction=0) / 2
