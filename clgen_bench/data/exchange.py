"""The files that we hand to other code, and those that it hands back."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote

import numpy as np
from PIL import Image

from clgen_bench.config.protocol import Protocol
from clgen_bench.data.definition import Definition
from clgen_bench.data.layout import image_files
from clgen_bench.errors import UserError

_NOT_IN_A_NAME = frozenset('/\\:*?"<>|%')


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Fill the folder that this gives; it becomes `out` once it is whole. Nothing is overwritten."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} exists already; give --out a new or an empty folder")
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(".partial", f".{out.name}", out.parent))
    try:
        yield scratch
        out.mkdir(exist_ok=True)
        for entry in scratch.iterdir():
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(scratch)


def folder_name(class_name: str) -> str:
    """The name itself, but for percent signs in place of what would make it a path or a hidden file."""
    escaped = "".join(quote(c, "") if c in _NOT_IN_A_NAME or not c.isprintable() else c for c in class_name)
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped


def write_class_folders(root: Path, images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> None:
    counts: Counter[int] = Counter()
    for image, label in zip(images, labels.tolist(), strict=True):
        folder = root / folder_name(classes[label])
        if not counts[label]:
            folder.mkdir(parents=True)
        counts[label] += 1
        pixels = image[0] if len(image) == 1 else image.transpose(1, 2, 0)
        Image.fromarray(pixels).save(folder / f"{counts[label]:07}.png", compress_level=1)


def class_files(root: Path, classes: Sequence[str]) -> list[list[str]]:
    """The image files of each class. A class without a folder has none."""
    names = [folder_name(name) for name in classes]
    for entry in sorted(root.iterdir()):
        if (
            entry.name not in names
            and not entry.name.startswith((".", "__"))
            and (entry.is_dir() or _is_picture(entry))
        ):
            raise UserError(f"{entry} is not the folder of a class seen so far; those are {', '.join(names)}")
    return [image_files(root / name) if (root / name).is_dir() else [] for name in names]


def read_pictures(files: Sequence[str], shape: tuple[int, int, int]) -> np.ndarray:
    """As they are: resizing or converting them would change their FID."""
    channels, height, width = shape
    images = np.empty((len(files), *shape), np.uint8)
    for image, file in zip(images, files, strict=True):
        try:
            with Image.open(file) as picture:
                if picture.size != (width, height) or picture.mode not in ("L", "RGB", "RGBA", "P"):
                    found = f"{picture.width}x{picture.height} in mode {picture.mode}"
                    raise UserError(f"{file} is {found}, but the benchmark's images are {width}x{height} in 8 bits")
                pixels = np.asarray(picture.convert("RGBA")).transpose(2, 0, 1)
        except OSError as error:
            raise UserError(f"cannot read {file}: {error}") from None
        if pixels[3].min() < 255 or (channels == 1 and (pixels[:3] != pixels[0]).any()):
            raise UserError(f"{file} has colour or transparency that the benchmark's images do not have")
        image[:] = pixels[:channels]
    return images


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in Image.registered_extensions()


def export_data(definition: Definition, order: int, protocol: Protocol, data_dir: Path | None, out: Path) -> None:
    """Labels count from 0 in the order in which the classes arrive, as they do in a run."""
    whole = definition.load(data_dir)
    experiences = definition.experiences(whole.classes, order, protocol)
    classes = [name for experience in experiences for name in experience]
    data = whole.under(protocol).only(classes)
    # Sizes that were given with an order of the user's own need not fit the benchmark's orders.
    for_orders = None if protocol.class_order else protocol
    about = {
        "benchmark": definition.name,
        "split": protocol.split,
        "order": None if protocol.class_order else order,
        "orders": [definition.experiences(whole.classes, number, for_orders) for number in definition.order_numbers],
    }
    with new_folder(out) as folder:
        for name, split in (("train", data.train), ("test", data.test)):
            np.savez(folder / f"{name}.npz", images=np.asarray(split.images), labels=split.labels)
        description = about | {"classes": classes, "experiences": experiences}
        (folder / "benchmark.json").write_text(json.dumps(description, indent=2, ensure_ascii=False), encoding="utf-8")
