"""The file formats of the published datasets."""

import io
import pickle
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from clgen_bench.data.dataset import Dataset, Split

Files = Mapping[str, bytes]
DIGITS = tuple("0123456789")
FASHION = ("T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


def read_idx(files: Files, classes: tuple[str, ...]) -> Dataset:
    def split(prefix: str) -> Split:
        images = np.frombuffer(files[f"{prefix}-images-idx3-ubyte"], np.uint8, offset=16)
        labels = np.frombuffer(files[f"{prefix}-labels-idx1-ubyte"], np.uint8, offset=8)
        return Split(images.reshape(-1, 1, 28, 28).copy(), labels.astype(np.int64))

    return Dataset(classes, split("train"), split("t10k"))


def read_svhn(files: Files) -> Dataset:
    from scipy.io import loadmat

    def split(name: str) -> Split:
        content = loadmat(io.BytesIO(files[f"{name}_32x32.mat"]))
        return Split(np.ascontiguousarray(content["X"].transpose(3, 2, 0, 1)), content["y"][:, 0].astype(np.int64) - 1)

    # The files label the digit 0 as 10, and the paper's orders count from label 1.
    return Dataset((*DIGITS[1:], "0"), split("train"), split("test"))


def read_cifar10(files: Files) -> Dataset:
    train = [files[f"data_batch_{number}"] for number in range(1, 6)]
    return _read_cifar(files["batches.meta"], train, [files["test_batch"]], prefix="")


def read_cifar100(files: Files) -> Dataset:
    return _read_cifar(files["meta"], [files["train"]], [files["test"]], prefix="fine_")


def _read_cifar(meta: bytes, train: list[bytes], test: list[bytes], prefix: str) -> Dataset:
    def split(contents: list[bytes]) -> Split:
        batches = [unpickle(io.BytesIO(content)) for content in contents]
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        return Split(images, np.concatenate([batch[f"{prefix}labels"] for batch in batches]).astype(np.int64))

    return Dataset(tuple(unpickle(io.BytesIO(meta))[f"{prefix}label_names"]), split(train), split(test))


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain data, and runs nothing else that a file asks for."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in {
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.multiarray", "scalar"),
            ("numpy._core.numeric", "_frombuffer"),
            ("_codecs", "encode"),
        }:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def unpickle(file: BinaryIO) -> dict[str, Any]:
    return _ArrayUnpickler(file, encoding="latin1").load()
