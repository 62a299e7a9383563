"""Which folders of a tree are its splits, and which of their files are images."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from pathlib import Path

from clgen_bench.data.split_names import SplitName
from clgen_bench.errors import UserError

# Any other file must decode: skipping one that we merely cannot read would lose data unseen.
_STRAY_NAMES = {"__macosx", "__pycache__", "@eadir", "icon\r"}
_STRAY_SUFFIXES = (".db", ".ini", ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".yml", ".xmp", ".py", ".ipynb")
_Entry = os.DirEntry[str] | Path
"""An entry of scandir knows its type without asking the disk. Links become Paths, which do not raise on a loop."""

HOW_TO_STATE = (
    "under dataset, name the folders with train: FOLDER and test: FOLDER. With train alone a fifth is held out, "
    "and 'train: .' makes each folder a class"
)


def entries(folder: Path) -> list[Path]:
    return list(map(Path, _in_order(_scan(folder))))


def image_files(folder: Path | str) -> list[str]:
    """As text, since making a Path of each takes longer than finding it."""
    files = []
    for entry in _in_order(_scan(folder)):
        if entry.is_file():
            files.append(os.fspath(entry))
        elif entry.is_dir():
            files += image_files(os.fspath(entry))
        else:
            raise UserError(f"{os.fspath(entry)} is a broken link or no ordinary file; mend or remove it")
    return files


def _scan(folder: Path | str) -> Iterator[_Entry]:
    with os.scandir(folder) as scan:
        for entry in scan:
            name = entry.name.lower()
            if name[0] != "." and name not in _STRAY_NAMES and (not name.endswith(_STRAY_SUFFIXES) or entry.is_dir()):
                yield Path(entry) if entry.is_symlink() else entry


def _in_order(found: Iterable[_Entry]) -> list[_Entry]:
    return sorted(found, key=lambda entry: _stem_and_suffix(entry.name))


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    stem, suffix = (stem, dot + suffix) if stem and suffix else (name, "")
    return unicodedata.normalize("NFC", stem), suffix  # macOS stores accents decomposed


def split_folders(root: Path, train: str | None, test: str | None) -> list[Path]:
    """The folder of the training classes, then that of the test classes if there is one."""
    if train is None and test is None:
        folders = _evident_splits(root)
    else:
        folders = [root / train if train else _only("train", _subfolders(root), root), *([root / test] if test else [])]
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"there is no folder {folder}; dataset.train and dataset.test are relative to dataset.path")
    if len(folders) == 2 and folders[1].resolve().is_relative_to(folders[0].resolve()):
        raise UserError(f"the test folder {folders[1]} lies within the training folder {folders[0]}; keep them apart")
    return list(map(_unwrapped, folders))


def _evident_splits(root: Path) -> list[Path]:
    if (inner := _wrapped_in(root)) and not SplitName.of(inner.name).split:
        return _evident_splits(inner)
    folders = _subfolders(root)
    if not _are_splits(folders):
        return [root]
    train = _only("train", folders, root)
    if _named("test", folders):
        return [train, _only("test", folders, root)]
    others = [folder for folder in folders if folder != train and image_files(folder)]
    if len(others) > 1 or others != _named("validation", others):
        raise _unclear(root, folders)
    return [train, *others]


def _are_splits(folders: list[Path]) -> bool:
    """By their names, or because the same classes recur. A "train" that holds only images is a class of vehicles."""
    insides = {folder: {inner.name for inner in _subfolders(_unwrapped(folder))} for folder in folders}
    recurring = Counter(name for inside in insides.values() for name in inside)
    shared = [{name for name in inside if recurring[name] > 1} for inside in insides.values()]
    return (
        any(insides[folder] for folder in _named("train", folders) + _named("test", folders))
        or any(map(_has_pair, [[folder.name for folder in folders], *insides.values()]))
        or any(len(one & other) > 1 for one, other in combinations(filter(None, shared), 2))
    )


def _has_pair(names: Iterable[str]) -> bool:
    """Two names that differ only in their split, as seg_train and seg_test do and bullet_train and test_tube do not."""
    parsed = set(map(SplitName.of, names))
    return any(split in ("test", "validation") and ("train", rest) in parsed for split, rest in parsed)


def _only(split: str, folders: list[Path], root: Path) -> Path:
    named = [folder for folder in folders if folder.name.lower() == split] or _named(split, folders)
    if len(named) != 1:
        raise _unclear(root, folders)
    return named[0]


def _unclear(root: Path, folders: list[Path]) -> UserError:
    names = ", ".join(folder.name for folder in folders[:10])
    return UserError(f"cannot tell which folders of {root} ({names}) are the splits; {HOW_TO_STATE}")


def _named(split: str, folders: list[Path]) -> list[Path]:
    return [folder for folder in folders if SplitName.of(folder.name).split == split]


def _subfolders(folder: Path) -> list[Path]:
    return list(map(Path, _in_order(entry for entry in _scan(folder) if entry.is_dir())))


def _unwrapped(folder: Path) -> Path:
    return _unwrapped(inner) if (inner := _wrapped_in(folder)) else folder


def _wrapped_in(folder: Path) -> Path | None:
    """The lone folder of folders that unpacking an archive leaves, as in training_set/training_set/."""
    inside = list(islice(_scan(folder), 2))
    return Path(inside[0]) if len(inside) == 1 and inside[0].is_dir() and _subfolders(Path(inside[0])) else None


def listed_file(text: str, folder: Path, place: str) -> str:
    """The file that a table's row names, on whichever system it was written."""
    if not text:
        raise UserError(f"{place} has no image; give it one, or remove the row")
    file = os.path.normpath(os.path.join(folder, text.replace("\\", "/")))  # noqa: PTH118
    if not os.path.isfile(file):  # noqa: PTH113
        raise UserError(
            f"{place}: there is no file {file}; paths are relative to the table, or to the folder that "
            "images: FOLDER names under dataset"
        )
    return file
