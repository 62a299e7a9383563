"""A benchmark suite for methods that learn classes one group after another and must classify and draw them all.

These names are the public API. Each is imported on first use, so that reports and --help need no torch.
"""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Avalanche warns on import about a solver that only GEM needs.
warnings.filterwarnings("ignore", message="no QP solver")

_MODULES = {
    "api": ["create_strategy", "load_benchmark", "run"],
    "config": ["FidSettings", "Initialisation", "Settings"],
    "data.definition": ["define_benchmark"],
    "data.images": ["ImageSet", "ImageShape"],
    "data.stream": ["Benchmark"],
    "errors": ["RunFailed", "UserError"],
    "metrics.evaluation": ["Evaluation"],
    "nets.classifiers": ["ClassHead", "Classifier", "Discriminator", "RealFakeHead", "Trunk"],
    "nets.generators": ["Generator"],
    "nets.layers": ["ClassRows", "frozen_copy"],
    "report.results": ["load_metrics", "load_results"],
    "training.exemplars": ["ExemplarMemory", "at_random", "herding", "nearest_to_centres"],
    "training.gan": ["GANSettings", "discriminator_loss", "gan_step", "generator_loss"],
    "training.inference": ["apply"],
    "training.initialisation": ["ClassInitialisation"],
    "training.replay": ["GANSource", "GenerativeReplay"],
    "training.strategy": ["Strategy"],
    "training.template": ["Predictor"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from clgen_bench.api import create_strategy, load_benchmark, run
    from clgen_bench.config import FidSettings, Initialisation, Settings
    from clgen_bench.data.definition import define_benchmark
    from clgen_bench.data.images import ImageSet, ImageShape
    from clgen_bench.data.stream import Benchmark
    from clgen_bench.errors import RunFailed, UserError
    from clgen_bench.metrics.evaluation import Evaluation
    from clgen_bench.nets.classifiers import ClassHead, Classifier, Discriminator, RealFakeHead, Trunk
    from clgen_bench.nets.generators import Generator
    from clgen_bench.nets.layers import ClassRows, frozen_copy
    from clgen_bench.report.results import load_metrics, load_results
    from clgen_bench.training.exemplars import ExemplarMemory, at_random, herding, nearest_to_centres
    from clgen_bench.training.gan import GANSettings, discriminator_loss, gan_step, generator_loss
    from clgen_bench.training.inference import apply
    from clgen_bench.training.initialisation import ClassInitialisation
    from clgen_bench.training.replay import GANSource, GenerativeReplay
    from clgen_bench.training.strategy import Strategy
    from clgen_bench.training.template import Predictor

__all__ = [
    "Benchmark",
    "ClassHead",
    "ClassInitialisation",
    "ClassRows",
    "Classifier",
    "Discriminator",
    "Evaluation",
    "ExemplarMemory",
    "FidSettings",
    "GANSettings",
    "GANSource",
    "GenerativeReplay",
    "Generator",
    "ImageSet",
    "ImageShape",
    "Initialisation",
    "Predictor",
    "RealFakeHead",
    "RunFailed",
    "Settings",
    "Strategy",
    "Trunk",
    "UserError",
    "apply",
    "at_random",
    "create_strategy",
    "define_benchmark",
    "discriminator_loss",
    "frozen_copy",
    "gan_step",
    "generator_loss",
    "herding",
    "load_benchmark",
    "load_metrics",
    "load_results",
    "nearest_to_centres",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
