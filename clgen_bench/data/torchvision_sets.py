"""torchvision's classification datasets, by name. A benchmark chooses from this list, and so names no code."""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from clgen_bench.data.arrays import Pair, as_pair, from_pairs
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.decoded import cached
from clgen_bench.data.fitting import Size
from clgen_bench.data.labels import distinct_names
from clgen_bench.data.pictures import Pictures
from clgen_bench.data.pixels import Stated
from clgen_bench.errors import UserError, unknown
from clgen_bench.files import cache_path, lock_for

Arguments = Mapping[str, Any]


class Known(NamedTuple):
    files: str
    """A pattern for all that it reads beneath its root."""
    splits: tuple[Arguments, ...] = ({},)
    """For the training split, and for the test split if it has one."""


def _by_flag(**common: str) -> tuple[Arguments, ...]:
    return {"train": True, **common}, {"train": False, **common}


def _by_name(train: str = "train", test: str = "test") -> tuple[Arguments, ...]:
    return {"split": train}, {"split": test}


KNOWN = {
    "Caltech101": Known("caltech101/**/*"),
    "Caltech256": Known("caltech256/**/*"),
    "CIFAR10": Known("cifar-10-batches-py/*", _by_flag()),
    "CIFAR100": Known("cifar-100-python/*", _by_flag()),
    "Country211": Known("country211/**/*", _by_name()),
    "DTD": Known("dtd/**/*", _by_name()),
    **{
        f"EMNIST/{part}": Known("EMNIST/raw/*", _by_flag(split=part))
        for part in ("balanced", "byclass", "bymerge", "digits", "letters", "mnist")
    },
    "EuroSAT": Known("eurosat/**/*"),
    "FashionMNIST": Known("FashionMNIST/*/*", _by_flag()),
    "FGVCAircraft": Known("fgvc-aircraft-2013b/**/*", _by_name("trainval")),
    "Flowers102": Known("flowers-102/**/*", _by_name()),
    "Food101": Known("food-101/**/*", _by_name()),
    "GTSRB": Known("gtsrb/**/*", _by_name()),
    "Imagenette": Known("imagenette2/**/*", _by_name(test="val")),
    "KMNIST": Known("KMNIST/*/*", _by_flag()),
    "MNIST": Known("MNIST/*/*", _by_flag()),
    "OxfordIIITPet": Known("oxford-iiit-pet/**/*", _by_name("trainval")),
    "QMNIST": Known("QMNIST/*/*", _by_flag()),
    "StanfordCars": Known("stanford_cars/**/*", _by_name()),
    "STL10": Known("stl10_binary/*", _by_name()),
    "SUN397": Known("SUN397/**/*"),
    "SVHN": Known("*_32x32.mat", _by_name()),
    "USPS": Known("usps*.bz2", _by_flag()),
}


def find(typed: str) -> str:
    """Whatever the case and the hyphens, as in stl-10."""
    for name in KNOWN:
        if name.casefold() == typed.casefold().replace("-", "").replace("_", ""):
            return name
    raise unknown("torchvision dataset", typed, KNOWN)


def read_torchvision(typed: str, folder: Path | None, size: Size, stated: Stated) -> Dataset:
    """Only the cache is downloaded into, never a folder of the user's."""
    name, root = find(typed), (folder or cache_path("datasets", "torchvision")).resolve()
    try:
        splits = _open(name, root)
    except UserError:
        if folder:
            raise
        with lock_for(root):
            splits = _open(name, root, download=True)
    files = sorted(root.glob(KNOWN[name].files))
    return cached((name, str(root), size, stated), files, partial(_decode, name, splits, size, stated))


def _open(name: str, root: Path, download: bool = False) -> list[Any]:
    from torchvision import datasets

    cls = getattr(datasets, name.partition("/")[0])
    # Given paths in place of pictures, we decode them as any other files, and on all cores.
    paths = {"loader": str} if "loader" in inspect.signature(cls).parameters else {}
    try:
        return [cls(str(root), download=download, **split, **paths) for split in KNOWN[name].splits]
    except Exception as error:  # each dataset fails in its own way
        raise UserError(
            f"torchvision cannot {'download' if download else 'read'} {name} in {root} ({error}); "
            f"give dataset.path or --data-dir the folder that holds {KNOWN[name].files.partition('/')[0]}"
        ) from None


def _decode(name: str, splits: list[Any], size: Size, stated: Stated) -> Dataset:
    given = getattr(splits[0], "classes", None) or getattr(splits[0], "categories", [])
    classes = distinct_names([each[0] if isinstance(each, tuple) else each for each in given], name)
    try:
        return from_pairs([_pair(name, split, classes, size) for split in splits], size, stated, name, classes)
    except (OSError, LookupError) as error:
        raise UserError(f"torchvision's files of {name} are damaged ({error}); get them anew") from None


def _pair(name: str, split: Any, classes: list[str], size: Size) -> Pair:
    if classes:
        split.target_transform = classes.__getitem__
    if name.startswith("EMNIST"):  # its files hold each image column by column, and torchvision leaves it so
        split.transform = lambda picture: picture.transpose(Image.Transpose.TRANSPOSE)
    if len(split) and isinstance(split[0][0], str):
        files, labels = zip(*(split[row] for row in range(len(split))), strict=True)
        return Pictures.in_files(files), labels
    return as_pair(split, size)
