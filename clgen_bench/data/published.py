"""Finds, downloads and verifies the published datasets."""

import gzip
import hashlib
import logging
import tarfile
import urllib.request
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from io import BytesIO
from pathlib import Path

from clgen_bench.data import formats
from clgen_bench.data.dataset import Dataset
from clgen_bench.data.folder import read_folder
from clgen_bench.data.pixels import Stated
from clgen_bench.errors import UserError
from clgen_bench.files import cache_path, lock_for, write

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    name: str
    url: str
    read: Callable[[formats.Files], Dataset]
    checksums: dict[str, str]
    """MD5 of each file unpacked, since distributors' gzip wrappers differ."""
    torchvision_folder: str = ""
    archive: str | None = None
    """The one download that holds all the files, if there is one."""
    suffix: str = ""
    debian: Path | None = None
    content: str | None = None
    """The checksum of its images in the order of their content, if it is also taken as class folders."""

    @property
    def cache(self) -> Path:
        return cache_path("datasets", self.name)

    def locate(self, data_dir: Path | None = None) -> Path | None:
        """The folder that `load` reads, or None if there is none yet."""
        if data_dir:
            folders = [data_dir / self.torchvision_folder, data_dir / self.name, data_dir / "raw", data_dir]
        else:
            folders = [self.cache, *([self.debian] if self.debian else [])]
        return next(filter(self._is_in, folders), None) or self._class_folders(data_dir)

    def load(self, data_dir: Path | None = None, stored_order: bool = False) -> Dataset:
        """All forms of a dataset give its images in one order, unless `stored_order` asks for that of its files."""
        folder = self.locate(data_dir)
        if folder and not self._is_in(folder):
            return self._read_class_folders(folder)
        if folder is None and data_dir:
            missing = next(name for name in self.checksums if not self._file(data_dir, name))
            raise UserError(f"{data_dir} lacks {self.name}'s file {missing}. {self._how_to_get()}")
        if folder is None:
            with lock_for(self.cache):
                folder = self.locate() or self._download()
        files: dict[str, bytes] = {}
        for path, names in self._sources(folder).items():
            try:
                files |= self._unpack(path.name, path.read_bytes(), names)
            except (OSError, ValueError) as error:
                problem = f"{path} is damaged or is not {self.name} ({error}); remove it"
                raise UserError(f"{problem}. {self._how_to_get()}") from None
        data = self.read(files)
        return data.in_content_order() if self.content and not stored_order else data

    def _is_in(self, folder: Path) -> bool:
        return all(self._file(folder, name) for name in self.checksums)

    def _class_folders(self, data_dir: Path | None) -> Path | None:
        folders = (data_dir / self.name, data_dir) if self.content and data_dir else ()
        return next((each for each in folders if (each / "train").is_dir() and (each / "test").is_dir()), None)

    def _read_class_folders(self, folder: Path) -> Dataset:
        data = read_folder(folder, (32, 32), Stated(None, None, None), "train", "test").in_content_order()
        if data.checksum != self.content:
            counts = f"{len(data.train.labels):,} training and {len(data.test.labels):,} test images"
            raise UserError(
                f"the {counts} of {len(data.classes)} classes in {folder} are not {self.name} pixel for pixel, under "
                f"its class names; a partial or JPEG copy runs as --benchmark FOLDER. {self._how_to_get()}"
            )
        return data

    def _file(self, folder: Path, name: str) -> Path | None:
        # Some unpackers name the IDX files train-images.idx3-ubyte.
        spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"), self.archive or name)
        return next((folder / spelling for spelling in spellings if (folder / spelling).is_file()), None)

    def _sources(self, folder: Path) -> dict[Path, list[str]]:
        sources: dict[Path, list[str]] = {}
        for name in self.checksums:
            sources.setdefault(self._file(folder, name) or folder / name, []).append(name)
        return sources

    def _unpack(self, file_name: str, content: bytes, names: list[str]) -> dict[str, bytes]:
        try:
            content = gzip.decompress(content) if file_name.endswith(".gz") else content
            files = _members(content, names) if file_name == self.archive else {names[0]: content}
        except (gzip.BadGzipFile, zlib.error, EOFError, tarfile.TarError) as error:
            raise ValueError(error) from None
        for name in names:
            if hashlib.md5(files.get(name, b""), usedforsecurity=False).hexdigest() != self.checksums[name]:
                raise ValueError(f"wrong checksum for {name}")
        return files

    def _download(self) -> Path:
        downloads = {name + self.suffix: [name] for name in self.checksums}
        for file_name, names in ({self.archive: list(self.checksums)} if self.archive else downloads).items():
            if (self.cache / file_name).is_file():
                continue
            log.info("downloading %s", self.url + file_name)
            try:
                with urllib.request.urlopen(self.url + file_name, timeout=30) as response:
                    content = response.read()
                self._unpack(file_name, content, names)
            except (OSError, HTTPException, ValueError) as error:
                raise UserError(f"could not download {self.url}{file_name} ({error}). {self._how_to_get()}") from None
            write(self.cache / file_name, content)
        return self.cache

    def _how_to_get(self) -> str:
        files = self.archive or ", ".join(name + self.suffix for name in self.checksums)
        package = f"install Debian's dataset-{self.debian.name}, " if self.debian else ""
        return (
            f"To get it, {package}run 'clgen-bench data fetch {self.name}' with internet access, "
            f"or give --data-dir a folder with {files} from {self.url}"
        ) + ", or the folder that has its train/<class>/ and test/<class>/" * bool(self.content)


def _members(tar: bytes, names: list[str]) -> dict[str, bytes]:
    with tarfile.open(fileobj=BytesIO(tar)) as archive:
        files = ((Path(member.name).name, archive.extractfile(member)) for member in archive if member.isfile())
        return {name: file.read() for name, file in files if file and name in names}


_ALL = [
    Published(
        "fashion-mnist",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        partial(formats.read_idx, classes=formats.FASHION),
        {
            "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
            "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
            "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
        },
        torchvision_folder="FashionMNIST/raw",
        suffix=".gz",
        debian=Path("/usr/share/datasets/fashion-mnist"),
    ),
    Published(
        "mnist",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        partial(formats.read_idx, classes=formats.DIGITS),
        {
            "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
            "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
            "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
            "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
        },
        torchvision_folder="MNIST/raw",
        suffix=".gz",
    ),
    Published(
        "svhn",
        "http://ufldl.stanford.edu/housenumbers/",
        formats.read_svhn,
        {"train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373", "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3"},
    ),
    Published(
        "cifar10",
        "https://www.cs.toronto.edu/~kriz/",
        formats.read_cifar10,
        {
            "data_batch_1": "c99cafc152244af753f735de768cd75f",
            "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
            "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
            "data_batch_4": "634d18415352ddfa80567beed471001a",
            "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
            "test_batch": "40351d587109b95175f43aff81a1287e",
            "batches.meta": "5ff9c542aee3614f3951f8cda6e48888",
        },
        torchvision_folder="cifar-10-batches-py",
        archive="cifar-10-python.tar.gz",
        content="b86a4011b3cb1465b3b6905faa8efd769204919f74c5ed2dbfd1e5d09cf0a272",
    ),
    Published(
        "cifar100",
        "https://www.cs.toronto.edu/~kriz/",
        formats.read_cifar100,
        {
            "train": "16019d7e3df5f24257cddd939b257f8d",
            "test": "f0ef6b0ae62326f3e7ffdfab6717acfc",
            "meta": "7973b15100ade9c7d40fb424638fde48",
        },
        torchvision_folder="cifar-100-python",
        archive="cifar-100-python.tar.gz",
        content="2c5a2bd0f790a4c56feac0853512fccd7e2b76ac6f6f3aa9e92960bb45c82bcd",
    ),
]
PUBLISHED = {dataset.name: dataset for dataset in _ALL}
