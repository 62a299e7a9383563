"""Which columns of a table hold its images, its labels and its splits."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from clgen_bench.data.split_names import SplitName
from clgen_bench.errors import UserError, unknown

NO_SPLIT = "none"
_IMAGE = re.compile(r"((image|img|photo|picture)(file)?|file)(path|name)?s?|paths?")
_LABEL = re.compile(r"(class)?(label|class|category|target)(e?s)?(name|id|index|idx)?|y")
_SPLIT = re.compile(r"(data)?(split|set|subset|partition)s?|usage|phase")


class Columns(NamedTuple):
    """The names of columns. The benchmark may state them, and the others are recognised."""

    image: str | None = None
    label: str | None = None
    split: str | None = None

    def images_in(self, header: Sequence[str]) -> list[str]:
        return _matching(header, self.image, lambda name: _is(_IMAGE, name))

    def labels_in(self, header: Sequence[str]) -> list[str]:
        return _matching(header, self.label, lambda name: _is(_LABEL, name))

    def splits_in(self, header: Sequence[str]) -> list[str]:
        """Also one such as is_valid, so that no table's own split is passed over in silence."""
        if self.split == NO_SPLIT:
            return []
        return _matching(header, self.split, lambda name: _is(_SPLIT, name) or bool(SplitName.of(name).split))

    def found_in(self, header: Sequence[str], file: Path) -> tuple[str, str, str | None]:
        image = _one("image", self.image, self.images_in(header), header, file)
        label = _one("label", self.label, self.labels_in(header), header, file)
        splits = self.splits_in([name for name in header if name not in (image, label)])
        wanted = splits or self.split not in (None, NO_SPLIT)
        return image, label, _one("split", self.split, splits, header, file) if wanted else None


def _matching(header: Sequence[str], stated: str | None, is_usual: Callable[[str], bool]) -> list[str]:
    if stated is None:
        return list(filter(is_usual, header))
    return [name for name in header if name == stated] or [
        name for name in header if name.casefold() == stated.casefold()
    ]


def _one(role: str, stated: str | None, found: list[str], header: Sequence[str], file: Path) -> str:
    if len(found) == 1:
        return found[0]
    if stated and not found:
        raise unknown(f"column of {file}:", stated, header)
    if len(set(found)) == 1:
        raise UserError(f"{file} has {len(found)} columns called {found[0]!r}; rename all but one")
    raise UserError(
        f"cannot tell which column of {file} ({', '.join(found or header)}) holds the {role}s; "
        f"under dataset, name it with {role}_column: NAME"
    )


def _is(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
