import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clgen_bench import UserError
from clgen_bench.data import tiny_imagenet

IDS = ["n03", "n01", "n02"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Three classes in the official layout. An image's level of grey tells its class."""
    monkeypatch.setattr(tiny_imagenet, "CLASSES", 3)
    monkeypatch.setattr(tiny_imagenet, "IMAGES_A_CLASS", {"train": 4, "val": 2})
    monkeypatch.setenv("CLGEN_BENCH_CACHE", str(tmp_path / "cache"))
    root, rows = tmp_path / "data" / tiny_imagenet.FOLDER, []

    def save(path, level, mode="RGB"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (64, 64), level).convert(mode).save(root / path, "JPEG")

    for name in IDS:
        for number in range(4):
            save(f"train/{name}/images/{name}_{number}.JPEG", 60 * int(name[1:]) + number, "RGB" if number else "L")
        (root / f"train/{name}/{name}_boxes.txt").write_text("boxes")
    for number, name in enumerate(IDS * 2):
        save(f"val/images/val_{number}.JPEG", 60 * int(name[1:]) + 10 + number)
        rows.append(f"val_{number}.JPEG\t{name}\t0\t1\t2\t3\n")
    (root / "val/val_annotations.txt").write_text("".join(reversed(rows)))
    save("test/images/test_0.JPEG", 0)
    return root


def test_it_is_tested_on_the_validation_images_by_their_annotations(root):
    data = tiny_imagenet.load(root.parent)
    assert data.classes == ("n01", "n02", "n03")
    for split, count in ((data.train, 12), (data.test, 6)):
        assert split.images.shape == (count, 3, 64, 64)
        assert np.array_equal(split.images[:, 2, 0, 0] // 60 - 1, split.labels)


def test_validation_images_that_were_moved_into_class_folders_give_the_same_data(root):
    before = tiny_imagenet.load(root).checksum
    for number, name in enumerate(IDS * 2):
        (root / "val" / name).mkdir(exist_ok=True)
        shutil.move(root / f"val/images/val_{number}.JPEG", root / "val" / name)
    assert tiny_imagenet.load(root).checksum == before


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("train/n02/images/n02_1.JPEG", "3 images of n02, where Tiny-ImageNet has 4"),
        ("val/images/val_0.JPEG", "1 images of n03, where Tiny-ImageNet has 2"),
        ("train/n01", "2 images of n01, where Tiny-ImageNet has 0"),
        ("val/val_annotations.txt", "lacks Tiny-ImageNet's file"),
        ("train", "lacks the folder train"),
    ],
)
def test_a_partial_copy_is_refused(root, lost, message):
    shutil.move(root / lost, root.parent / "lost")
    with pytest.raises(UserError, match=message):
        tiny_imagenet.load(root)


def test_a_download_is_verified_and_kept(root, server, monkeypatch):
    archive = Path(shutil.make_archive(str(server[0] / "tiny"), "zip", root.parent))
    monkeypatch.setattr(tiny_imagenet, "URL", server[1] + archive.name)
    with pytest.raises(UserError, match="could not download"):
        tiny_imagenet.load()
    assert tiny_imagenet.locate() is None
    monkeypatch.setattr(tiny_imagenet, "MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    assert tiny_imagenet.load().checksum == tiny_imagenet.load(root).checksum
    assert tiny_imagenet.locate() is not None
