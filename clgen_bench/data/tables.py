"""A dataset from tables with a row for each image, whatever their format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from clgen_bench.data.arrays import Pair, from_pairs
from clgen_bench.data.columns import NO_SPLIT, Columns
from clgen_bench.data.conversion import Item
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Size
from clgen_bench.data.pictures import Pictures
from clgen_bench.data.pixels import Stated
from clgen_bench.data.split_names import SplitName
from clgen_bench.errors import UserError, unknown

_SHARD = re.compile(r"[-_]\d+-of-(?P<total>\d+)(-[0-9a-f]+)?$|(^|/)(part[-_.])?\d+$")


class Table(Protocol):
    patterns: ClassVar[tuple[str, ...]]
    """Of its files within a folder."""
    classes: Sequence[str]
    """In the order of their numbers, if the table has them."""

    def __init__(self, file: Path, columns: Columns, images: Path) -> None: ...
    def __len__(self) -> int: ...
    def place(self, row: int) -> str: ...
    def splits(self) -> list[str] | None: ...
    def labels(self, rows: Sequence[int]) -> list[str]: ...
    def files(self, rows: Sequence[int]) -> Iterable[tuple[int, str]]:
        """The rows whose image is a file of its own, each with that file."""

    def items(self, rows: Sequence[int]) -> Iterable[Item]: ...


class _Rows(NamedTuple):
    table: Table
    rows: Sequence[int]


def read_tables(
    kind: type[Table],
    columns: Columns,
    images: str | None,
    path: Path,
    size: Size,
    stated: Stated,
    train: str | None,
    test: str | None,
) -> Dataset:
    """`path` is one table, or a folder of tables whose names say their splits."""
    if not path.exists():
        raise UserError(f"there is no file or folder {path}; dataset.path is relative to the benchmark file")
    groups = _shards(kind, path) if path.is_dir() else {"": [path]}
    by_file = len(groups) > 1
    if by_file and columns.split not in (None, NO_SPLIT):
        raise UserError(f"{path} has a table for each split; remove split_column, or give dataset.path one table")
    names = _chosen(list(groups), train, test, path) if by_file else list(groups)
    files = [groups[name] for name in names]
    start = Path((images or "").replace("\\", "/")).expanduser()
    columns = columns._replace(split=NO_SPLIT) if by_file else columns
    tables = [[kind(file, columns, file.parent / start) for file in shards] for shards in files]
    if by_file:
        splits = [[_Rows(table, range(len(table))) for table in shards] for shards in tables]
    else:
        splits = _by_column(tables[0], names[0], train, test, path)
    sources: list[Path | str] = [*(file for shards in files for file in shards), *_image_files(splits)]
    key = (kind.__name__, columns, images, str(path), size, stated, train, test)
    return cached(key, sources, partial(_decode, splits, size, stated, path))


def table_files(kind: type[Table], folder: Path) -> list[Path]:
    found = (file for pattern in kind.patterns for file in folder.glob(pattern))
    return sorted(file for file in found if not any(part[0] in "._" for part in file.relative_to(folder).parts))


def _shards(kind: type[Table], folder: Path) -> dict[str, list[Path]]:
    """The files of each split, under their name without the numbers of train-00000-of-00002.parquet."""
    groups, totals = defaultdict(list), {}
    for file in table_files(kind, folder):
        stem = file.relative_to(folder).with_suffix("").as_posix()
        groups[name := _SHARD.sub("", stem)].append(file)
        if (shard := _SHARD.search(stem)) and shard["total"]:
            totals[name] = int(shard["total"])
    if not groups:
        raise UserError(f"{folder} has no {Path(kind.patterns[0]).suffix} file; give dataset.path the table itself")
    for name, total in totals.items():
        if len(groups[name]) != total:
            raise UserError(f"{folder} has {len(groups[name])} files of {name}, whose names say {total}; get them anew")
    return groups


def _by_column(tables: list[Table], name: str, train: str | None, test: str | None, path: Path) -> list[list[_Rows]]:
    groups: dict[str, list[_Rows]] = defaultdict(list)
    columns = [table.splits() for table in tables]
    for table, column in zip(tables, columns, strict=True):
        rows: dict[str, list[int]] = defaultdict(list)
        for row, split in enumerate(column or [name or "train"] * len(table)):
            if not split.strip():
                raise UserError(f"{table.place(row)} has no split; give it one, or remove the row")
            rows[split.strip().casefold()].append(row)
        for split, own in rows.items():
            groups[split].append(_Rows(table, own))
    if not groups:
        raise UserError(f"{path} has no rows")
    if not any(columns) and train is None and test is None:
        return list(groups.values())
    hint = f", or say split_column: {NO_SPLIT}"
    # A slip such as "trian" would otherwise cost its rows unseen.
    if train is None and test is None and not all(SplitName.of(split).split for split in groups):
        raise _unclear(list(groups), path, hint)
    return [groups[split] for split in _chosen(list(groups), train, test, path, hint)]


def _chosen(names: list[str], train: str | None, test: str | None, path: Path, hint: str = "") -> list[str]:
    """The training split, then the test split if there is one, by the same rule as for folders."""

    def saying(split: str) -> list[str]:
        return [name for name in names if SplitName.of(name).split == split]

    def called(stated: str) -> list[str]:
        typed = Path(stated.replace("\\", "/").casefold())
        wanted = (typed.as_posix(), typed.with_suffix("").as_posix() if typed.name else "")
        found = [name for name in names if name.casefold() in wanted]
        if not (found := found or [name for name in names if Path(name.casefold()).name in wanted]):
            raise unknown(f"split of {path}:", stated, names)
        return found

    found = [called(train) if train else saying("train")]
    if test:
        found.append(called(test))
    elif not train and len(names) > 1:
        found.append(saying("test") or (saying("validation") if len(names) == 2 else []))
    if any(len(each) != 1 for each in found) or (len(found) == 2 and found[0] == found[1]):
        raise _unclear(names, path, hint)
    return [name for (name,) in found]


def _unclear(names: list[str], path: Path, hint: str) -> UserError:
    return UserError(
        f"cannot tell which splits of {path} ({', '.join(names[:10])}) to train and to test on; under dataset, "
        f"name them with train: NAME and test: NAME{hint}. With train alone a fifth is held out"
    )


def _image_files(splits: list[list[_Rows]]) -> Iterable[str]:
    first: dict[str, tuple[Table, int]] = {}
    for table, rows in (part for split in splits for part in split):
        for row, file in table.files(rows):
            if file in first:
                other, other_row = first[file]
                raise UserError(f"{other.place(other_row)} and {table.place(row)} both list {file}; keep one of them")
            first[file] = table, row
    return first


def _decode(splits: list[list[_Rows]], size: Size, stated: Stated, path: Path) -> Dataset:
    def items(split: list[_Rows]) -> Iterator[Item]:
        return (item for table, rows in split for item in table.items(rows))

    pairs: list[Pair] = []
    for split in splits:
        labels = [label for table, rows in split for label in table.labels(rows)]
        if not labels:
            raise UserError(f"a split of {path} has no rows")
        pairs.append((Pictures(len(labels), partial(items, split)), labels))
    orders = {tuple(table.classes) for split in splits for table, _ in split}
    if len(orders) > 1:
        raise UserError(f"the files of {path} differ in the names of their classes; save them all alike")
    _require_one_spelling({label for _, labels in pairs for label in labels}.difference(*orders), path)
    return from_pairs(pairs, size, stated, str(path), orders.pop())


def _require_one_spelling(labels: set[str], path: Path) -> None:
    """Labels in a table may have been typed, or changed by a spreadsheet. Single letters are classes in both cases."""
    spellings: dict[object, str] = {}
    for label in sorted(labels):
        number = re.fullmatch(r"(-?\d+)(\.0*)?", label)
        meaning = int(number[1]) if number else label.casefold() if len(label) > 1 else label
        if (other := spellings.setdefault(meaning, label)) != label:
            raise UserError(f"{path}: the labels {other!r} and {label!r} may be one class; spell them alike, or apart")
