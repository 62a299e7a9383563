"""Pictures of a generator's work."""

import io

import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.data.images import ImageShape
from clgen_bench.learners.contract import Learner

COLUMNS = 10


def fixed_noise_images(learner: Learner, classes: int, shape: ImageShape) -> Tensor:
    """`COLUMNS` images of each class, from the same noise at every experience. Unconditional rows have no class."""
    rows = []
    with learner.inference():  # once: entering it visits every module, and some methods have modules for each class
        for label in range(classes):
            labels = torch.full((COLUMNS,), label, device=learner.device)
            with forked_rng(label, learner.device):
                rows.append(learner.draw_bytes(labels, shape))
    return torch.cat(rows)


def as_png(images: Tensor, columns: int = COLUMNS) -> bytes:
    grid = make_grid(images.cpu(), columns, padding=0).permute(1, 2, 0).numpy()
    Image.fromarray(grid[..., 0] if images.shape[1] == 1 else grid).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
