import gzip
import hashlib
import io
import pickle
import tarfile
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.io
import torchvision
from PIL import Image
from safetensors.torch import load_file

from clgen_bench import UserError, load_benchmark, run
from clgen_bench.config.protocol import Protocol
from clgen_bench.data import formats
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.published import PUBLISHED
from clgen_bench.runs.finished import FinishedRun
from tests.support import Trap, same_tensors

RANDOM = np.random.default_rng(0)


def pixels(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


IDX = {
    f"{split}-{kind}-ubyte": idx(array)
    for split, count in (("train", 30), ("t10k", 10))
    for kind, array in (("images-idx3", pixels(count, 28, 28)), ("labels-idx1", np.arange(count, dtype=np.uint8) % 10))
}


def write(folder, files, rename=str, pack=bytes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / rename(name)).write_bytes(pack(content))
    return folder


def packed(folder, files=IDX):
    return write(folder, files, "{}.gz".format, gzip.compress)


@pytest.fixture
def small(tmp_path, monkeypatch, server):
    """A published dataset whose official files are the given ones, served on loopback."""
    monkeypatch.setenv("CLGEN_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def make(name, files):
        checksums = {file: hashlib.md5(content).hexdigest() for file, content in files.items()}
        assert checksums.keys() == PUBLISHED[name].checksums.keys()
        dataset = replace(PUBLISHED[name], checksums=checksums, url=server[1], debian=tmp_path / "debian")
        monkeypatch.setitem(PUBLISHED, name, dataset)
        return dataset

    return make


@pytest.mark.parametrize(
    "lay_out",
    [
        packed,
        partial(write, files=IDX),
        partial(write, files=IDX, rename=lambda name: name.replace("-idx", ".idx")),
        lambda folder: write(folder / "FashionMNIST" / "raw", IDX),
    ],
)
def test_idx_files_in_any_layout_read_as_torchvision_reads_them(small, tmp_path, lay_out):
    lay_out(tmp_path / "data")
    data = small("fashion-mnist", IDX).load(tmp_path / "data")
    write(tmp_path / "reference/FashionMNIST/raw", IDX)
    reference = torchvision.datasets.FashionMNIST(tmp_path / "reference")
    assert np.array_equal(data.train.images[:, 0], reference.data)
    assert np.array_equal(data.train.labels, reference.targets)


def test_the_cache_comes_before_debian_and_debian_before_a_download(small, tmp_path):
    dataset = small("fashion-mnist", IDX)
    assert dataset.locate() is None
    debian = packed(tmp_path / "debian")
    assert dataset.locate() == debian
    assert len(dataset.load().test.labels) == 10  # the server has nothing
    assert packed(dataset.cache) == dataset.locate()


def test_a_download_is_kept(small, server, cli):
    dataset = small("mnist", IDX)
    packed(server[0])
    assert "30 training and 10 test images" in cli("data", "fetch", "mnist").out
    for file in server[0].iterdir():
        file.unlink()
    assert len(dataset.load().train.labels) == 30


def test_a_wrong_download_is_not_kept(small, server):
    dataset = small("mnist", IDX)
    packed(server[0], IDX | {"train-images-idx3-ubyte": idx(pixels(30, 28, 28))})
    with pytest.raises(UserError, match=r"wrong checksum for train-images.*--data-dir"):
        dataset.load()
    assert not list(dataset.cache.glob("train-images*"))


def test_a_failed_download_says_how_else_to_get_the_data(small):
    with pytest.raises(UserError, match=r"could not download.*404.*Debian's.*--data-dir"):
        small("fashion-mnist", IDX).load()


@pytest.mark.parametrize("damage", [lambda content: content[:200], lambda content: gzip.compress(b"other data")])
def test_damaged_data_is_named_and_not_replaced(small, tmp_path, damage):
    packed(tmp_path / "debian")
    file = packed(tmp_path / "data") / "train-images-idx3-ubyte.gz"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UserError, match=f"{file} is damaged"):
        small("fashion-mnist", IDX).load(tmp_path / "data")


def test_an_incomplete_data_dir_is_not_passed_over(small, tmp_path):
    packed(tmp_path / "debian")
    (packed(tmp_path / "data") / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(UserError, match="lacks fashion-mnist's file t10k-labels"):
        small("fashion-mnist", IDX).load(tmp_path / "data")


def test_svhn_matches_torchvision_and_order_1_starts_with_the_digits_1_and_2(small, tmp_path, monkeypatch):
    files = {}
    for name in ("train_32x32.mat", "test_32x32.mat"):
        labels = np.arange(20, dtype=np.uint8)[:, None] % 10 + 1
        scipy.io.savemat(content := io.BytesIO(), {"X": pixels(32, 32, 3, 20), "y": labels})
        files[name] = content.getvalue()
    data = small("svhn", files).load(write(tmp_path / "data", files))
    monkeypatch.setattr(torchvision.datasets.SVHN, "_check_integrity", lambda self: True)
    reference = torchvision.datasets.SVHN(tmp_path / "data")
    assert np.array_equal(data.train.images, reference.data)
    assert [int(data.classes[label]) for label in data.train.labels] == reference.labels.tolist()
    assert load_benchmark("svhn-2cls", data_dir=tmp_path / "data").classes == list("1234567890")
    with pytest.raises(UserError, match="quote"):
        load_benchmark("svhn-2cls", class_order=[1, 2], data_dir=tmp_path / "data")


def labelled(split):
    return sorted(zip(map(bytes, np.asarray(split.images)), split.labels, strict=True))


@pytest.mark.parametrize(("name", "classes", "prefix"), [("cifar10", 10, ""), ("cifar100", 100, "fine_")])
def test_cifar_matches_torchvision_unpacked_or_downloaded(small, server, tmp_path, monkeypatch, name, classes, prefix):
    def content(file):
        if "meta" in file:
            return pickle.dumps({f"{prefix}label_names": [f"class{label}" for label in range(classes)]}, 2)
        return pickle.dumps({"data": pixels(classes, 3072), f"{prefix}labels": RANDOM.permutation(classes).tolist()}, 2)

    files = {file: content(file) for file in PUBLISHED[name].checksums}
    dataset = small(name, files)
    folder = write(tmp_path / "data" / dataset.torchvision_folder, files)
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)
    reference = getattr(torchvision.datasets, name.upper())(tmp_path / "data")
    stored, data = dataset.load(tmp_path / "data", stored_order=True), dataset.load(tmp_path / "data")
    assert np.array_equal(stored.train.images.transpose(0, 2, 3, 1), reference.data)
    assert (stored.train.labels.tolist(), list(stored.classes)) == (reference.targets, reference.classes)
    assert labelled(data.train) == labelled(stored.train)

    with tarfile.open(server[0] / dataset.archive, "w:gz") as archive:
        archive.add(folder, folder.name)
    assert dataset.load().checksum == data.checksum
    definition = find_benchmark(f"{name}-{classes // 10 if classes > 10 else 2}cls")
    for order in definition.order_numbers:
        assert sorted(load_benchmark(definition, order).classes) == sorted(data.classes)


class TestCifarInClassFolders:
    @pytest.fixture(autouse=True)
    def both_forms(self, small, tmp_path, monkeypatch):
        def content(file):
            if "meta" in file:
                return pickle.dumps({"label_names": list("abcdefghij")}, 2)
            images = pixels(20, 3072)
            images[1] = images[0]  # CIFAR-100 has such twins under two labels
            return pickle.dumps({"data": images, "labels": (RANDOM.permutation(20) % 10).tolist()}, 2)

        files = {file: content(file) for file in PUBLISHED["cifar10"].checksums}
        self.archive, self.folders = write(tmp_path / "archive", files), tmp_path / "folders"
        dataset = small("cifar10", files)
        self.stored = dataset.load(self.archive, stored_order=True)
        monkeypatch.setitem(PUBLISHED, "cifar10", replace(dataset, content=dataset.load(self.archive).checksum))
        for name, split in (("train", self.stored.train), ("test", self.stored.test)):
            for number, image, label in zip(RANDOM.permutation(100), split.images, split.labels, strict=False):
                (folder := self.folders / name / self.stored.classes[label]).mkdir(parents=True, exist_ok=True)
                Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{number}.png")

    def test_runs_on_either_form_are_the_same_and_share_a_table(self):
        folders = [
            run("cifar10-2cls", "finetune", profile="smoke", settings={"split": "validation"}, data_dir=form, out=out)
            for form, out in ((self.archive, "runs/a"), (self.folders, "runs/b"))
        ]
        one, other = (folder.read_record() for folder in folders)
        assert one["dataset_checksum"] == other["dataset_checksum"]
        assert same_tensors(*(load_file(folder.model_file(5)) for folder in folders))

    @pytest.mark.parametrize("fault", ["pixel", "missing", "label"])
    def test_a_copy_that_differs_is_refused(self, fault):
        file = next((self.folders / "train/c").iterdir())
        image = np.array(Image.open(file))
        file.unlink()
        image[5, 5, 0] ^= fault == "pixel"
        if fault != "missing":
            Image.fromarray(image).save(self.folders / "train" / ("d" if fault == "label" else "c") / file.name)
        with pytest.raises(UserError, match="not cifar10 pixel for pixel"):
            load_benchmark("cifar10-2cls", data_dir=self.folders)

    def test_a_run_that_had_the_archives_order_gets_it_again(self, monkeypatch):
        given = {"profile": "smoke", "settings": {"split": "validation"}, "data_dir": self.archive, "out": "old"}
        with monkeypatch.context() as patch:
            patch.setitem(PUBLISHED, "cifar10", replace(PUBLISHED["cifar10"], content=None))
            folder = run("cifar10-2cls", "finetune", **given)
        held_out = self.stored.under(Protocol(split="validation")).test
        found = FinishedRun(folder).benchmark(None, self.archive).test_images(range(10))
        assert np.array_equal(found.images, held_out.images)
        assert run("cifar10-2cls", "finetune", **given).read_record() == folder.read_record()


def test_our_checksums_are_torchvisions():
    for name, cls in (("cifar10", torchvision.datasets.CIFAR10), ("cifar100", torchvision.datasets.CIFAR100)):
        assert PUBLISHED[name].checksums == dict(cls.train_list + cls.test_list) | {
            cls.meta["filename"]: cls.meta["md5"]
        }
        assert PUBLISHED[name].url + PUBLISHED[name].archive == cls.url
    svhn = torchvision.datasets.SVHN.split_list
    assert PUBLISHED["svhn"].checksums == {svhn[split][1]: svhn[split][2] for split in ("train", "test")}


def test_a_pickle_cannot_run_code(tmp_path):
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        formats.unpickle(io.BytesIO(pickle.dumps(Trap(tmp_path / "ran"))))
    assert not (tmp_path / "ran").exists()


def test_real_fashion_mnist_in_the_papers_second_order():
    benchmark = load_benchmark("fmnist-2cls", order=2)
    assert benchmark.classes[:4] == ["Trouser", "Sandal", "Ankle boot", "Coat"]
    assert [len(experience.dataset) for experience in benchmark.train_stream] == [12_000] * 5
    assert [len(experience.dataset) for experience in benchmark.test_stream] == [2_000] * 5
