"""Pictures of a generator's work."""

import io
from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from PIL import Image
from torch import Tensor
from torchvision.utils import make_grid

from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.data.images import ImageShape
from clgen_bench.learners.contract import Learner

COLUMNS = 10


def fixed_noise_images(learner: Learner, sizes: Sequence[int], shape: ImageShape) -> Tensor:
    """`COLUMNS` images of each class, from the same noise at every experience. Unconditional rows have no class.

    `sizes` are the experiences' numbers of classes. Each one's are drawn together, and so alike whatever follows.
    """
    rows = []
    with learner.inference():  # once: entering it visits every module, and some methods have modules for each class
        for first, end in pairwise(accumulate(sizes, initial=0)):
            labels = torch.arange(first, end, device=learner.device).repeat_interleave(COLUMNS)
            with forked_rng(first, learner.device):
                rows.append(learner.draw_bytes(labels, shape))
    return torch.cat(rows)


def as_png(images: Tensor, columns: int = COLUMNS) -> bytes:
    grid = make_grid(images.cpu(), columns, padding=0).permute(1, 2, 0).numpy()
    Image.fromarray(grid[..., 0] if images.shape[1] == 1 else grid).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
