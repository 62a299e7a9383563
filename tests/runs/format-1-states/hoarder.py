"""A user's strategy with every kind of state that format 1 holds. The stored runs know this text: do not edit it."""

import collections
import dataclasses
import enum
import random
import types
import typing

import numpy as np
import torch
from avalanche.training.plugins import EWCPlugin, LwFPlugin

from clgen_bench import Classifier, ExemplarMemory, Strategy, frozen_copy

Phase = enum.Enum("Phase", "EARLY LATE", module=__name__)


class Pair(typing.NamedTuple):
    first: float
    second: float


@dataclasses.dataclass
class Entry:
    pair: Pair


class Tally:
    def __init__(self):
        self.count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Hoarder(Strategy):
    def build(self):
        self.model = Classifier(self.shape, self.settings.width)
        self.plugins += [ExemplarMemory(2, when="end"), EWCPlugin(1.0), LwFPlugin()]
        self.generators = [random.Random(1), np.random.default_rng(1), np.random.RandomState(1), torch.Generator()]
        self.recent = collections.defaultdict(lambda: collections.deque(maxlen=2))
        self.labels, self.tally, self.phase = collections.Counter(), Tally(), Phase.EARLY
        self.means, self.teacher = {}, None

    def begin(self):
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)

    def step(self, images, labels):
        python, numpy, legacy, own = self.generators
        noise = python.random() + numpy.random() + legacy.rand() + float(torch.rand(1, generator=own))
        self.recent[self.classes].append(Entry(Pair(noise, 1)))
        self.labels.update(labels.tolist())
        self.tally.count += 1
        images = images * (1 - sum(entry.pair.first for entry in self.recent[self.classes]) / 100)
        if self.phase is Phase.LATE:
            images = self.soften(images) + self.teacher(images).mean() / 100 + self.tally.count / 1000
        super().step(images, labels)
        self.schedule.step()

    def end(self):
        self.phase, self.teacher, self.soften = Phase.LATE, frozen_copy(self.model), lambda images: images.tanh()
        for label in range(self.old_classes, self.classes):
            self.means[label] = self.data.of_class(label).floats().mean(0).numpy()
        self.odds = types.SimpleNamespace(
            seen=range(self.classes),
            kinds=({1, 2}, frozenset("ab"), torch.Size([1, 2]), np.float32(0.5), collections.OrderedDict(a=None)),
            alias=self.model,
        )

    def draw(self, labels):
        means = torch.from_numpy(np.stack([self.means[label] for label in labels.tolist()]))
        return (means + self.model.head.rows(labels).mean(1).view(-1, 1, 1, 1)).clamp(-1, 1)
