"""A CSV file of paths and labels, as programs, spreadsheets and people write one."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import ClassVar

from PIL import Image

from clgen_bench.data.columns import Columns
from clgen_bench.data.conversion import Item
from clgen_bench.data.labels import label_in_table
from clgen_bench.data.layout import listed_file
from clgen_bench.errors import UserError

Row = tuple[int, list[str]]
"""A line's number and its cells."""
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20


class CsvTable:
    patterns: ClassVar[tuple[str, ...]] = ("*.csv", "*.tsv", "*.CSV")
    classes: Sequence[str] = ()

    def __init__(self, file: Path, columns: Columns, images: Path) -> None:
        self.file, self.images = file, images
        try:
            header, rows = _parsed(file.read_text(encoding="utf-8-sig"), columns)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UserError(f"{file}, line {line}, is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise UserError(f"{file}, {error}; check its quotes") from None
        if not header:
            raise UserError(f"{file} is empty")
        image, label, split = columns.found_in(header, file)
        self._image, self._label = header.index(image), header.index(label)
        self._split = None if split is None else header.index(split)
        for line, cells in rows:
            if any(cells[len(header) :]):
                raise UserError(f"{file}, line {line}, has more cells than the header; quote those with a separator")
            cells += [""] * (len(header) - len(cells))
        # So that sorting the table does not change which images are held out.
        self._rows = sorted(rows, key=lambda row: row[1][self._image].replace("\\", "/").removeprefix("./"))

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return f"{self.file}, line {self._rows[row][0]}"

    def splits(self) -> list[str] | None:
        return None if self._split is None else [cells[self._split] for _, cells in self._rows]

    def labels(self, rows: Sequence[int]) -> list[str]:
        # pandas writes whole numbers as 3.0 once a column has had a gap.
        texts = (re.sub(r"^(-?\d+)\.0+$", r"\1", self._rows[row][1][self._label]) for row in rows)
        return [label_in_table(text, self.place(row)) for row, text in zip(rows, texts, strict=True)]

    def files(self, rows: Sequence[int]) -> Iterator[tuple[int, str]]:
        return ((row, listed_file(self._rows[row][1][self._image], self.images, self.place(row))) for row in rows)

    def items(self, rows: Sequence[int]) -> Iterator[Item]:
        return ((file, file) for _, file in self.files(rows))


def _parsed(text: str, columns: Columns) -> tuple[list[str], list[Row]]:
    """The header and the rows under it. The header tells the separator, and may stand beneath a title."""
    tops = {each: list(islice(_rows(text, each, strict=False), _TITLE_ROWS)) for each in _DELIMITERS}
    candidates = [(each, index, cells) for each, top in tops.items() for index, (_, cells) in enumerate(top)]
    if not candidates:
        return [], []

    def likeness(candidate: tuple[str, int, list[str]]) -> tuple[bool, bool, int, int, int]:
        delimiter, index, cells = candidate
        above_images = not any(_is_image(cell) for _, row in tops[delimiter][:index] for cell in row)
        filled = sum(map(bool, cells))
        known = bool(columns.images_in(cells)) + bool(columns.labels_in(cells))
        return above_images, filled > 1, known, filled, -index

    delimiter, index, header = max(candidates, key=likeness)
    rows = list(_rows(text, delimiter, strict=True))[index:]
    if not any(map(_is_image, header)):
        return header, rows[1:]
    # There is no header. Two columns are clear without one, and more are known by their numbers.
    count = max(number for number, cell in enumerate(header, 1) if cell)
    if count == 2 and not (columns.image or columns.label):
        return ["image", "label"] if _is_image(header[0]) else ["label", "image"], rows
    return [str(number + 1) for number in range(count)], rows


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for raw in reader:
            if any(cells := [cell.strip() for cell in raw]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def _is_image(cell: str) -> bool:
    return "." + cell.rpartition(".")[2].lower() in Image.registered_extensions() and "." in cell
