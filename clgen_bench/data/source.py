"""The `dataset` of a benchmark's file: where its images are, and which reader takes them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from clgen_bench.config.parsing import Model
from clgen_bench.data import arrays, imagenet, tiny_imagenet, torchvision_sets
from clgen_bench.data.columns import Columns
from clgen_bench.data.csv_table import CsvTable
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Fit, Size
from clgen_bench.data.folder import read_folder
from clgen_bench.data.npz import read_npz
from clgen_bench.data.parquet_table import ParquetTable
from clgen_bench.data.pixels import Background, Stated
from clgen_bench.data.published import PUBLISHED
from clgen_bench.data.tables import read_tables
from clgen_bench.errors import UserError

Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]

_TABLES = ("csv", "parquet")
_IN_FILES = ("image-folder", "npz", *_TABLES)
_NEEDS = dict.fromkeys(_IN_FILES, "path") | {"torchvision": "name", "imagenet": "synsets"}
_ONLY_FOR = {
    **dict.fromkeys(("pixel_range", "background"), (*_IN_FILES, "arrays")),
    **dict.fromkeys(("images", "image_column", "label_column", "split_column"), _TABLES),
    "name": ("torchvision",),
}


class Source(Model):
    kind: Literal[
        "image-folder", "npz", "csv", "parquet", "torchvision", "arrays",
        "fashion-mnist", "mnist", "svhn", "cifar10", "cifar100", "tiny-imagenet", "imagenet",
    ]  # fmt: skip
    path: Text | None = None
    name: Text | None = None
    """Of a torchvision dataset."""
    train: Text | list[Text] | None = None
    """A folder or a table within `path`, a value of a table's split column, or an .npz file's images and labels."""
    test: Text | list[Text] | None = None
    images: Text | None = None
    """The folder that a table's paths start from, relative to the table."""
    image_column: Text | None = None
    label_column: Text | None = None
    split_column: Text | None = None
    pixel_range: tuple[float, float] | None = None
    background: Background | None = None
    """What transparent and padded images are laid on."""
    synsets: list[imagenet.Synset] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Source:
        if (needed := _NEEDS.get(self.kind)) and not getattr(self, needed):
            raise UserError(f"a dataset of kind {self.kind} needs dataset.{needed}")
        for key, kinds in _ONLY_FOR.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise UserError(f"dataset.{key} is for {', '.join(kinds)}, not for {self.kind}")
        if self.pixel_range and self.pixel_range[0] >= self.pixel_range[1]:
            raise UserError("pixel_range gives black and then white, as in [0, 1]")
        for split in (self.train, self.test):
            is_name = self.kind in ("image-folder", *_TABLES) and isinstance(split, str) and split
            is_pair = self.kind == "npz" and isinstance(split, list) and len(split) == 2
            if split is not None and not is_name and not is_pair:
                raise UserError(
                    "dataset.train and dataset.test each name one folder of an image-folder, one split of a csv or "
                    "parquet, or two arrays of an npz, as in [x_val, y_val]"
                )
        if self.name:
            torchvision_sets.find(self.name)
        return self

    def stated(self, fit: Fit | None) -> Stated:
        return Stated(self.pixel_range, self.background, fit)

    def read(self, base: Path, data_dir: Path | None, size: Size, fit: Fit | None, stored_order: bool) -> Dataset:
        """`path` is relative to `base`."""
        path = (base / Path((self.path or "").replace("\\", "/")).expanduser()).resolve()
        if self.kind in _IN_FILES:
            return self._reader()(path, size, self.stated(fit), self.train, self.test)
        folder = data_dir or (path if self.path else None)
        if folder and not self.name and not folder.is_dir():  # for torchvision, its reader names what is missing
            raise UserError(f"there is no folder {folder}")
        if self.name:
            return torchvision_sets.read_torchvision(self.name, folder, size, self.stated(fit))
        if self.kind == "imagenet":
            data = imagenet.read_imagenet(folder, self.synsets or [], size, fit)
        elif self.kind == "tiny-imagenet":
            data = tiny_imagenet.load(folder)
        else:
            data = PUBLISHED[self.kind].load(folder, stored_order)
        if data.image_shape[1:] == size:
            return data
        return cached((data.checksum, size, fit), [], partial(arrays.resized, data, size, fit, self.kind))

    def _reader(self) -> Any:
        if self.kind in _TABLES:
            columns = Columns(self.image_column, self.label_column, self.split_column)
            return partial(read_tables, CsvTable if self.kind == "csv" else ParquetTable, columns, self.images)
        return read_folder if self.kind == "image-folder" else read_npz
