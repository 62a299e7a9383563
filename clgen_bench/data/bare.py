"""A benchmark that is only the path of its data, with no YAML file."""

from __future__ import annotations

from pathlib import Path

from clgen_bench.config.parsing import validate
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.definition import Definition
from clgen_bench.data.parquet_table import ParquetTable
from clgen_bench.data.tables import table_files
from clgen_bench.errors import UserError

_KINDS = {".npz": "npz", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
_IMAGE_SIZE = 32
_MOST_EXPERIENCES = 5


def is_data(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _KINDS


class BareData(Definition):
    @classmethod
    def at(cls, path: Path) -> BareData:
        whole = path.resolve()
        if not whole.exists():
            raise UserError(f"there is no file {path}")
        if whole.is_dir():
            name, kind = whole.name, "parquet" if table_files(ParquetTable, whole) else "image-folder"
        else:
            name, kind = path.stem, _KINDS[path.suffix.lower()]
            whole = path.parent.resolve() / path.name  # a link's target may have no suffix, as in Hugging Face's cache
        fields = {"name": name, "dataset": {"kind": kind, "path": str(whole)}, "image_size": _IMAGE_SIZE}
        definition = validate(cls, fields | {"classes_per_experience": 2})
        definition._file = whole
        return definition

    def usual_step(self, classes: int) -> list[int]:
        """Two to five experiences, of two classes or more if there are enough. The first takes those left over."""
        count = min(classes, _MOST_EXPERIENCES, max(2, classes // 2))
        return [classes // count + classes % count, *[classes // count] * (count - 1)]

    def load(self, data_dir: Path | None = None) -> Dataset:
        try:
            data = super().load(data_dir)
        except UserError as error:
            if "under dataset" not in str(error) and "image_size" not in str(error):
                raise
            raise UserError(
                f"{error}. For that, give --benchmark a YAML file with dataset: {{kind: {self.dataset.kind}, "
                f"path: {self._file}}}, image_size and classes_per_experience"
            ) from None
        if len(data.classes) < 2:
            raise UserError(
                f"{self._file} has only the class {data.classes[0]!r}; give --benchmark the folder that holds "
                "a folder for each class, or the CSV file that holds the labels"
            )
        return data
