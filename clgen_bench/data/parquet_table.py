"""A Parquet file as Hugging Face stores images: a column of {bytes, path}, and class names in its metadata."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from clgen_bench.data.columns import Columns
from clgen_bench.data.conversion import Item
from clgen_bench.data.labels import distinct_names, label_in_table
from clgen_bench.data.layout import listed_file
from clgen_bench.errors import UserError

_ROWS_AT_ONCE = 64
_BUFFER = 2**20
"""Without one, pyarrow reads a whole row group's column at once."""


class ParquetTable:
    patterns: ClassVar[tuple[str, ...]] = ("*.parquet", "*/*.parquet", "*/*/*.parquet")

    def __init__(self, file: Path, columns: Columns, images: Path) -> None:
        self.file, self.images = file, images
        with self._opened() as table:
            schema, self._count = table.schema_arrow, table.metadata.num_rows
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            leaves = [column.path for column in table.schema]
        features = described.get("info", {}).get("features", {})
        named = {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}
        structs = [name for name in schema.names if f"{name}.bytes" in leaves]
        image, label = columns.image or _sole(structs), columns.label or _sole([*named])
        self._image, self._label, self._split = Columns(image, label, columns.split).found_in(schema.names, file)
        self.classes: Sequence[str] = distinct_names(named.get(self._label, []), file)
        kind = str(schema.field(self._image).type)
        self._is_struct, self._is_path = self._image in structs, kind in ("string", "large_string")
        if not (self._is_struct or self._is_path or kind in ("binary", "large_binary")):
            raise UserError(f"the column {self._image} of {file} holds {kind}, not image files or their paths")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            import pyarrow
            from pyarrow import parquet
        except ImportError:
            raise UserError("reading Parquet needs pyarrow: pip install 'clgen-bench[parquet]'") from None
        try:
            with parquet.ParquetFile(self.file, buffer_size=_BUFFER, pre_buffer=False) as table:
                yield table
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise UserError(
                f"cannot read {self.file} as Parquet ({error}); if it is a Git LFS pointer or cut short, get it anew"
            ) from None

    def _values(self, column: str, rows: Sequence[int]) -> Iterator[tuple[int, Any]]:
        wanted = set(rows)
        with self._opened() as table:
            batches = table.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False)
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            yield from ((row, value) for row, value in enumerate(values) if row in wanted)

    def __len__(self) -> int:
        return self._count

    def place(self, row: int) -> str:
        return f"{self.file}, row {row}"

    def splits(self) -> list[str] | None:
        if self._split is None:
            return None
        return ["" if value is None else str(value) for _, value in self._values(self._split, range(len(self)))]

    def labels(self, rows: Sequence[int]) -> list[str]:
        return [self._name(label, self.place(row)) for row, label in self._values(self._label, rows)]

    def _name(self, label: Any, place: str) -> str:
        label = int(label) if isinstance(label, float) and label.is_integer() else label
        if self.classes and isinstance(label, int):
            if not 0 <= label < len(self.classes):
                raise UserError(
                    f"{place} has the label {label}, which is no class. If this split's labels are withheld, "
                    "name another under dataset, as in test: validation"
                )
            return self.classes[label]
        if label is not None and not isinstance(label, int if self.classes else int | str):
            raise UserError(f"{place} has the label {label!r}; give each image one class, by number or name")
        return label_in_table("" if label is None else str(label).strip(), place)

    def files(self, rows: Sequence[int]) -> Iterator[tuple[int, str]]:
        if self._is_path or (self._is_struct and self._may_lack_bytes()):
            yield from ((row, image) for row, image in self._sources(rows) if isinstance(image, str))

    def _may_lack_bytes(self) -> bool:
        """By the file's statistics, so that a cached dataset's images need not be read."""
        with self._opened() as table:
            leaf = [column.path for column in table.schema].index(f"{self._image}.bytes")
            groups = [table.metadata.row_group(group).column(leaf).statistics for group in range(table.num_row_groups)]
            return not all(each is not None and each.has_null_count and not each.null_count for each in groups)

    def items(self, rows: Sequence[int]) -> Iterator[Item]:
        return ((self.place(row), image) for row, image in self._sources(rows))

    def _sources(self, rows: Sequence[int]) -> Iterator[tuple[int, str | bytes]]:
        for row, value in self._values(self._image, rows):
            image = value["bytes"] or value.get("path") if isinstance(value, dict) else value
            yield row, image if isinstance(image, bytes) else listed_file(image or "", self.images, self.place(row))


def _sole(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
