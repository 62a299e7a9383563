import inspect
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torchvision import datasets

from clgen_bench import UserError
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.torchvision_sets import KNOWN

IMAGES = np.random.default_rng(0).integers(256, size=(8, 28, 28), dtype=np.uint8)


def load(name, path="path: root"):
    source = f"{{kind: torchvision, name: {name}, {path}}}"
    Path("b.yaml").write_text(f"dataset: {source}\nimage_size: 28\nclasses_per_experience: 1")
    return find_benchmark("b.yaml").load()


def write_idx(folder, prefixes, labels, images=IMAGES):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for prefix, part in zip(prefixes, (images[:4], images[4:]), strict=True):
        Path(folder, f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 4, 28, 28) + part.tobytes())
        Path(folder, f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 4) + bytes(labels))


def test_classes_come_in_torchvisions_order_and_changed_files_are_read_again():
    for images in (IMAGES, 255 - IMAGES):
        write_idx("root/KMNIST/raw", ("train", "t10k"), [2, 0, 1, 0], images)
        data = load("kmnist")
        assert (data.classes, data.train.labels.tolist(), data.held_out) == (("o", "ki", "su"), [2, 0, 1, 0], False)
        assert np.array_equal(data.test.images[:, 0], images[4:])


def test_emnist_stands_upright_and_has_no_empty_class():
    write_idx("root/EMNIST/raw", ("emnist-letters-train", "emnist-letters-test"), [1, 2, 1, 26])
    data = load("EMNIST/letters")
    assert data.classes == ("a", "b", "z")
    assert np.array_equal(data.train.images[:, 0], IMAGES[:4].transpose(0, 2, 1))


def test_a_dataset_of_files_is_decoded_as_any_folder():
    for split, numbers in (("train", range(4)), ("test", range(4, 8))):
        listing = {name: [f"{name}/{n}" for n in numbers[start::2]] for start, name in enumerate(("pho", "pie"))}
        Path("root/food-101/meta").mkdir(parents=True, exist_ok=True)
        Path(f"root/food-101/meta/{split}.json").write_text(json.dumps(listing))
        for file in (*listing["pho"], *listing["pie"]):
            (path := Path(f"root/food-101/images/{file}.jpg")).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(IMAGES[int(file[-1])]).save(path, "PNG")
    data = load("Food-101")
    assert data.classes == ("pho", "pie")
    assert np.array_equal(data.test.images[:, 0], IMAGES[[4, 6, 5, 7]])
    path.write_text("cut short")
    with pytest.raises(UserError, match=r"cannot (read the|identify) image .*7\.jpg"):
        load("Food101")


def test_only_the_cache_is_downloaded_into(monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_CACHE", "cache")
    monkeypatch.setattr(datasets.KMNIST, "download", lambda own: write_idx(own.raw_folder, ("train", "t10k"), [0] * 4))
    with pytest.raises(UserError, match=r"cannot read KMNIST in .*root.*the folder that holds KMNIST"):
        load("KMNIST")
    assert load("KMNIST", path="").classes == ("o",)


@pytest.mark.parametrize("name", ["os.system", "ImageFolder", "utils", "CocoDetection"])
def test_a_name_only_chooses_from_the_list(name):
    with pytest.raises(UserError, match="unknown torchvision dataset"):
        load(name)


@pytest.mark.parametrize("name", KNOWN)
def test_torchvision_takes_the_arguments_of_each_listed_dataset(name):
    cls = getattr(datasets, name.partition("/")[0])
    for split in KNOWN[name].splits:
        inspect.signature(cls).bind("root", download=False, **split)
        with pytest.raises((RuntimeError, FileNotFoundError), match=r"not found|No such file"):
            cls("root", download=False, **split)
