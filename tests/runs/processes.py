"""The command line in a process that can be signalled and killed, without paying for the imports each time."""

import multiprocessing
import os
import sys
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")

USER_STRATEGY = '''
import collections, copy, dataclasses, enum, random, typing
import numpy as np
from torch.nn import functional as F
from clgen_strategies.introgan import IntroGAN

Phase = enum.Enum("Phase", "EARLY LATE", module=__name__)


class Pair(typing.NamedTuple):
    first: float
    second: float


@dataclasses.dataclass
class Entry:
    pair: Pair


class Mine(IntroGAN):
    """Keeps state of many kinds, and says nothing of how to save it."""

    def build(self):
        super().build()
        self.teacher, self.history, self.own = None, [], np.random.default_rng(self.seed)
        self.phase, self.recent = Phase.EARLY, collections.defaultdict(lambda: collections.deque(maxlen=2))

    def step(self, images, labels):
        self.history.append(random.random() + np.random.rand() + self.own.random())
        self.recent[self.classes].append(Entry(Pair(random.random(), 1)))
        images = images * (1 - sum(entry.pair.first for entry in self.recent[self.classes]) / 100)
        if self.iteration == 2:
            self.phase, self.snapshot = Phase.LATE, copy.deepcopy(self.critic).requires_grad_(False)
            self.critic.bias.requires_grad_(self.classes != 4)
        if self.phase is Phase.LATE:
            images = images + self.snapshot.weight.mean()
        if self.teacher:
            images = images + self.teacher.draw(labels * 0).detach() / 100
        super().step(images * (1 - sum(self.history[-3:]) / 100), labels)

    def end(self):
        self.teacher = copy.deepcopy(self.generator).requires_grad_(False)
'''


def _main(arguments, folder, environment):
    from clgen_bench.cli import main

    os.chdir(folder)
    os.environ.update(environment)
    sys.stdout = sys.stderr = Path("output.txt").open("a", buffering=1)  # noqa: SIM115
    main(arguments)


def start(*arguments, **environment):
    CONTEXT.set_forkserver_preload(["clgen_bench.runs.runner", "clgen_bench.sweeps.workers", "timm"])
    process = CONTEXT.Process(
        target=_main, args=(list(map(str, arguments)), Path.cwd(), dict(os.environ) | environment)
    )
    process.start()
    return process


def flags(**settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
