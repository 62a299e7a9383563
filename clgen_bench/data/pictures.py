"""All the pictures of a dataset -> arrays of bytes, by one recipe."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from clgen_bench.data import pixels
from clgen_bench.data.conversion import Converted, Item, Recipe, convert
from clgen_bench.data.fitting import Size
from clgen_bench.data.parallel import on_all_cores
from clgen_bench.data.pixels import FULL_RANGES, Stated
from clgen_bench.data.scratch import allocate, require_disk_space
from clgen_bench.errors import UserError

_BATCH = 128
_WORTH_PROCESSES = 4096
"""Fewer pictures are done before processes have started, or are so large that threads do as well."""


@dataclass(frozen=True)
class Pictures:
    """One split's pictures, which can be gone through more than once."""

    count: int
    items: Callable[[], Iterable[Item]]
    opened: bool = False
    """They come as Pillow's objects, which may be large or share a file, and so are taken one at a time."""

    @classmethod
    def in_files(cls, files: Sequence[Path | str]) -> "Pictures":
        return cls(len(files), lambda: ((file, file) for file in map(str, files)))

    def __len__(self) -> int:
        return self.count


def read(
    splits: Sequence[Pictures],
    size: Size,
    stated: Stated,
    origin: object,
    resampling: Image.Resampling = Image.Resampling.BICUBIC,
) -> list[np.ndarray]:
    """Each split as (count, 3, height, width). Ordinary pictures are opened once, and unusual ones again."""
    require_disk_space(sum(map(len, splits)) * 3 * size[0] * size[1], origin)
    images = [allocate((len(split), 3, *size)) for split in splits]

    def fill(recipe: Recipe) -> list[Converted]:
        return [_fill(array, split, recipe) for array, split in zip(images, splits, strict=True)]

    margin, background = stated.background or "black", stated.background or "white"
    converted = fill(recipe := Recipe(size, stated.fit or "crop", resampling, margin, background, FULL_RANGES))
    if not stated.fit and (kept := median(share for split in converted for share in split.shares)) < 0.5:
        raise UserError(
            f"{origin}: a crop to {size[0]}x{size[1]} would drop {1 - kept:.0%} of a typical image; beside image_size "
            "set fit: pad, fit: stretch or fit: crop, or give image_size: [HEIGHT, WIDTH] in the images' proportions"
        )
    if not stated.background and (white := [name for split in converted for name in split.invisible]):
        converted = fill(recipe := recipe._replace(background="black"))
        if black := [name for split in converted for name in split.invisible]:
            raise UserError(
                f"{origin}: the transparent image {white[0]} is blank on white, and {black[0]} on black; "
                "set background: grey under dataset"
            )
    ranges = pixels.ranges([span for split in converted for span in split.spans], stated.pixel_range, origin)
    if not ranges.items() <= FULL_RANGES.items():
        fill(recipe._replace(ranges=ranges))
    return images


def _fill(images: np.ndarray, pictures: Pictures, recipe: Recipe) -> Converted:
    work, items = partial(convert, recipe=recipe), iter(pictures.items())
    if pictures.opened:
        parts: Iterable[Converted] = (work([item]) for item in items)
    else:
        batches = iter(lambda: list(islice(items, _BATCH)), [])
        parts = on_all_cores(work, batches, processes=len(pictures) >= _WORTH_PROCESSES)
    whole = Converted(images, [], [], [])
    for part in parts:
        images[len(whole.shares) :][: len(part.images)] = part.images
        whole.spans[:] = pixels.joined(whole.spans + part.spans)
        whole.invisible.extend(part.invisible)
        whole.shares.extend(part.shares)
    if len(whole.shares) != len(images):
        raise UserError(f"{len(images):,} images became {len(whole.shares):,} while they were read; try again")
    return whole
