"""The command line in a process that can be signalled and killed, without paying for the imports each time."""

import multiprocessing
import os
import sys
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")

USER_STRATEGY = '''
import copy, random
import numpy as np
from torch.nn import functional as F
from clgen_strategies.introgan import IntroGAN


class Mine(IntroGAN):
    """Keeps state of many kinds, and says nothing of how to save it."""

    def build(self):
        super().build()
        self.teacher, self.history, self.own = None, [], np.random.default_rng(self.seed)

    def step(self, images, labels):
        self.history.append(random.random() + np.random.rand() + self.own.random())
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
    CONTEXT.set_forkserver_preload(["clgen_bench.runs.runner", "clgen_bench.runs.workers", "timm"])
    process = CONTEXT.Process(
        target=_main, args=(list(map(str, arguments)), Path.cwd(), dict(os.environ) | environment)
    )
    process.start()
    return process


def flags(**settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
