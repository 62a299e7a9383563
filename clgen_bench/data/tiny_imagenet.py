"""Tiny-ImageNet in its official layout. Its test images have no labels, so the validation images take their place."""

import logging
import os
from collections import Counter
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from clgen_bench.data import pictures
from clgen_bench.data.dataset import Dataset, Split
from clgen_bench.data.decoded import cached
from clgen_bench.data.layout import image_files
from clgen_bench.data.pixels import Stated
from clgen_bench.errors import UserError
from clgen_bench.files import cache_path, lock_for

log = logging.getLogger(__name__)

FOLDER = "tiny-imagenet-200"
URL, MD5 = f"http://cs231n.stanford.edu/{FOLDER}.zip", "90528d7ca1a48142e341f4ef8d21d0de"
CLASSES, IMAGES_A_CLASS = 200, {"train": 500, "val": 50}
_ANNOTATIONS = "val/val_annotations.txt"
_HOW_TO_GET = (
    "To get it, run 'clgen-bench data fetch tiny-imagenet' with internet access, "
    f"or unpack {URL} and give --data-dir the folder"
)


def locate(data_dir: Path | None = None) -> Path | None:
    root = data_dir or cache_path("datasets")
    return next((folder for folder in (root / FOLDER, root) if (folder / _ANNOTATIONS).is_file()), None)


def load(data_dir: Path | None = None) -> Dataset:
    """The classes are WordNet ids, in sorted order."""
    root = locate(data_dir)
    if root is None and data_dir:
        raise UserError(f"{data_dir} lacks Tiny-ImageNet's file {_ANNOTATIONS}. {_HOW_TO_GET}")
    if root is None:
        with lock_for(cache_path("datasets", FOLDER)):
            root = locate() or _download()
    if not (root / "train").is_dir():
        raise UserError(f"{root} lacks the folder train. {_HOW_TO_GET}")
    rows = (root / _ANNOTATIONS).read_text("utf-8-sig", errors="replace").splitlines()
    annotated = dict(fields[:2] for fields in map(str.split, rows) if len(fields) > 1)
    # By the files' names alone, since many users have moved the images into other folders.
    files = {split: dict(sorted(map(_named, image_files(root / split)))) for split in IMAGES_A_CLASS}
    ids = {
        "train": [name.partition("_")[0] for name in files["train"]],
        "val": [annotated.get(name, name) for name in files["val"]],
    }
    classes = tuple(sorted(set(ids["train"])))
    _require_whole(root, classes, ids)

    def decode() -> Dataset:
        splits = [pictures.Pictures.in_files(list(split.values())) for split in files.values()]
        images = pictures.read(splits, (64, 64), Stated((0, 255), "white", "stretch"), root)
        return Dataset.of(classes, *map(Split, images, (np.searchsorted(classes, each) for each in ids.values())))

    return cached(root.resolve(), [root / _ANNOTATIONS, *files["train"].values(), *files["val"].values()], decode)


def _named(file: str) -> tuple[str, str]:
    return os.path.basename(file), file  # noqa: PTH119


def _require_whole(root: Path, classes: tuple[str, ...], ids: dict[str, list[str]]) -> None:
    for split, wanted in IMAGES_A_CLASS.items():
        counts = Counter(ids[split])
        for name in (*classes, *counts):
            if counts[name] != (usual := wanted if name in classes else 0):
                problem = f"{root / split} has {counts[name]} images of {name}, where Tiny-ImageNet has {usual}"
                raise UserError(f"{problem}. {_HOW_TO_GET}")
    if len(classes) != CLASSES:
        raise UserError(f"{root} has {len(classes)} classes, where Tiny-ImageNet has {CLASSES}. {_HOW_TO_GET}")


def _download() -> Path:
    from torchvision.datasets.utils import download_and_extract_archive

    log.info("downloading %s", URL)
    with TemporaryDirectory(dir=cache_path("datasets")) as scratch:
        try:
            download_and_extract_archive(URL, scratch, md5=MD5)
        except (OSError, HTTPException, RuntimeError) as error:
            raise UserError(f"could not download {URL} ({error}). {_HOW_TO_GET}") from None
        return Path(scratch, FOLDER).replace(cache_path("datasets", FOLDER))
