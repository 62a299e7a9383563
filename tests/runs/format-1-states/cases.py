"""The runs in this folder's archives, which the code of f497c87 made. They are never made again.

Each archive has a `finished` run, and the same run `interrupted` at the third step of its second experience.
"""

import numpy as np

from clgen_bench import define_benchmark

SETTINGS = {"iterations": 6, "width": 1, "batch_size": 8, "lr": 5e-3, "average": 0.9, "precision": "float32"}
FEW = {"exemplars": 3}
CASES = {
    # archive: (strategy, image size, settings)
    "ddgr": ("ddgr", 28, {}),
    "derpp": ("derpp", 28, FEW),
    "dgm": ("dgm", 28, {}),
    "dgr": ("dgr", 28, {}),
    "er": ("er", 28, FEW),
    "esgr": ("esgr", 28, FEW),
    "finetune": ("finetune", 28, {}),
    "icarl-sgd": ("icarl", 28, FEW | {"sgd_epochs": 3}),
    "introgan-32": ("introgan", 32, FEW | {"refresh_every": 2}),
    "introgan-plus": ("introgan-plus", 28, {"filters": 2, "cells": 2, "hidden": 3}),
    "intronet-64": ("intronet", 64, {"exemplars": 1}),
    "joint": ("joint", 28, {}),
    "lwf": ("lwf", 28, FEW),
    "mergan-jtr": ("mergan-jtr", 28, {}),
    "mergan-ra": ("mergan-ra", 28, {}),
    "slda": ("slda", 28, {"filters": 2, "cells": 2}),
    "subset": ("subset", 28, {"per_class": 3}),
    "user": ("hoarder.py:Hoarder", 28, {}),
}


def stripes(size):
    """Four classes by arithmetic alone, so that no library's version changes the data's checksum."""

    def pair(count, start):
        labels = np.arange(4).repeat(count)
        number, channel, row, column = np.indices((len(labels), 1 if size == 28 else 3, size, size))
        label = labels[number]
        pixels = 50 * label + (row * (label + 1) + column * (number + start + 1) + 7 * channel) % 64
        return pixels.astype(np.uint8), labels

    return define_benchmark("stripes", pair(8, 0), pair(4, 37), image_size=size, classes_per_experience=2)
