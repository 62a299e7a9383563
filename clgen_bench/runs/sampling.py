"""`sample`: a finished run's images as one grid, or as a file each in class folders."""

from pathlib import Path

import torch

from clgen_bench.data.exchange import new_folder, write_class_folders
from clgen_bench.data.images import ImageSet
from clgen_bench.errors import UserError
from clgen_bench.files import write
from clgen_bench.metrics.grids import as_png
from clgen_bench.runs.finished import FinishedRun
from clgen_bench.runs.model import TrainedModel

_MOST_IN_A_GRID = 10_000
_MOST_FILES = 1_000_000


def write_samples(
    run: FinishedRun, out: Path, class_name: str | None, count: int, seed: int, experience: int | None
) -> None:
    """Of one class, or of all in turn."""
    run.require_generator()
    grid = out.suffix.lower() == ".png"
    most = _MOST_IN_A_GRID if grid else _MOST_FILES
    if not 1 <= count <= most:
        raise UserError(f"-n {count} is out of range; the nearest valid count is {min(max(count, 1), most)}")
    if out.suffix.lower() in (".jpg", ".jpeg", ".pdf", ".npy", ".npz") or (grid and out.exists()):
        raise UserError(f"--out must name a .png file that does not exist yet, or a folder, not {out}")
    model = TrainedModel(run, experience)

    def draw() -> ImageSet:
        if class_name is None:
            return model.sample_any(count, seed)
        return ImageSet(model.sample_bytes([class_name] * count, seed), torch.full((count,), model.label(class_name)))

    if grid:
        write(out, as_png(draw().images, columns=round(count**0.5)))
    else:
        with new_folder(out) as folder:
            drawn = draw()
            write_class_folders(folder, drawn.images.numpy(), drawn.labels.numpy(), model.classes)
