"""Batch norm in a trunk that sees both real images and fakes."""

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def untracked(trunk: nn.Module, images: Tensor) -> Tensor:
    """`trunk(images)`, which leaves no mark on the running statistics with which real images are classified."""
    norms = [
        norm for norm in trunk.modules() if isinstance(norm, _BatchNorm) and norm.training and norm.track_running_stats
    ]
    for norm in norms:
        norm.track_running_stats = False
    try:
        return trunk(images)
    finally:
        for norm in norms:
            norm.track_running_stats = True
