"""Pictures of a generator's work."""

import io
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.learners.inference import draw_images, inference

COLUMNS = 10


def fixed_noise_images(strategy: Any) -> Tensor:
    """`COLUMNS` images of each class, from the same noise at every experience. Unconditional rows have no class."""
    rows = []
    with inference(strategy):  # once: entering it visits every module, and some methods have modules for each class
        for label in range(strategy.classes):
            labels = torch.full((COLUMNS,), label, device=strategy.device)
            with forked_rng(label, strategy.device):
                rows.append(draw_images(strategy, labels, strategy.shape))
    return torch.cat(rows)


def as_png(images: Tensor, columns: int = COLUMNS) -> bytes:
    grid = make_grid(images.cpu(), columns, padding=0).permute(1, 2, 0).numpy()
    Image.fromarray(grid[..., 0] if images.shape[1] == 1 else grid).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
