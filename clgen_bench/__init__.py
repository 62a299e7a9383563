"""A benchmark suite for methods that learn classes one group after another and must classify and draw them all.

The names in __init__.pyi are the public API. Each is imported on first use, so that reports and --help need no torch.
"""

import warnings

import lazy_loader

from clgen_bench.threads import shorten_spinning

shorten_spinning()

# Avalanche warns on import about a solver that only GEM needs.
warnings.filterwarnings("ignore", message="no QP solver")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
