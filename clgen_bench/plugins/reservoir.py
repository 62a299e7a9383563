"""A memory of fixed size that is filled batch by batch."""

from random import randint

import torch
from torch import Tensor
from torch.nn import functional as F

from clgen_bench.data.images import ImageSet
from clgen_bench.errors import StrategyError


class Reservoir:
    """A uniform sample of `size` from all the images that it has been offered (Vitter 1985)."""

    def __init__(self, size: int) -> None:
        if size < 1:
            raise StrategyError(f"a Reservoir cannot hold {size} images")
        self.size, self.offered = size, 0
        self.images, self.labels = torch.empty(0, dtype=torch.uint8), torch.empty(0, dtype=torch.int64)
        self.scores = torch.empty(0, 0)
        """Those that came with each image; NaN for the classes that arrived after it."""

    @property
    def data(self) -> ImageSet:
        """It is valid until the next offer."""
        return ImageSet(self.images, self.labels)

    def offer(self, images: Tensor, labels: Tensor, scores: Tensor | None = None) -> None:
        """`images` are floats in [-1, 1]."""
        scores = images.new_empty(len(images), 0) if scores is None else scores.detach().float()
        pixels = (images.detach().float().clamp(-1, 1) * 127.5 + 127.5).round().byte()  # to_bytes would wait for a GPU
        if not self.offered:
            self.images, self.labels, self.scores = pixels[:0], labels[:0], scores[:0]
        if arrived := scores.shape[1] - self.scores.shape[1]:
            self.scores = F.pad(self.scores, (0, arrived), value=torch.nan)
        room = self.size - len(self.labels)
        # By slot, so that of two images that draw the same one the later stays.
        rows = {slot: row for row in range(room, len(labels)) if (slot := randint(0, self.offered + row)) < self.size}
        for name, offered in (("images", pixels), ("labels", labels), ("scores", scores)):
            kept = torch.cat([getattr(self, name), offered[:room]]) if room else getattr(self, name)
            kept[list(rows)] = offered[list(rows.values())]
            setattr(self, name, kept)
        self.offered += len(labels)
