"""The budget and the recipe of each profile, by image size."""

from typing import Any

_FAST = {
    "iterations": 4000,
    "batch_size": 32,
    "width": 20,
    "lr": 1e-3,
    "betas": (0, 0.99),
    "decay": 0.4,
    "average": 0.998,
    "shift": 1,
}
_PAPER = {"fid": {"extractor": "inception", "samples": 10_000}}
_SMOKE = {
    "iterations": 4,
    "batch_size": 16,
    "width": 4,
    "images_per_class": 32,
    "evaluations": 2,
    "fid": {"extractor": "none", "samples": 16},
}
PROFILES: dict[int, dict[str, dict[str, Any]]] = {
    28: {"fast": _FAST, "paper": _PAPER, "smoke": _SMOKE},
    32: {"fast": _FAST | {"shift": 3, "smooth_generator": True}, "paper": _PAPER, "smoke": _SMOKE},
    64: {
        "fast": _FAST | {"width": 8, "shift": 6, "feature_gain": 100},
        "paper": _PAPER | {"batch_size": 64, "betas": (0, 0.9)},
        "smoke": _SMOKE | {"width": 2, "batch_size": 8},
    },
}
MIRRORED = {(32, "fast"), (64, "fast")}
"""These flip images where the benchmark allows it."""


def nearest_size(image_size: int | tuple[int, int]) -> int:
    """The size whose profiles images of any size get, by their longer side."""
    side = image_size if isinstance(image_size, int) else max(image_size)
    return min(PROFILES, key=lambda size: (abs(size - side), -size))
