from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clgen_bench import UserError, define_benchmark
from clgen_bench.data import scratch
from clgen_bench.data.dataset import Split
from clgen_bench.data.npz import read_npz
from clgen_bench.data.pixels import Stated
from tests.support import Trap

IMAGES = np.random.default_rng(0).integers(256, size=(12, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(12) % 3


def read(tmp_path, images=IMAGES, labels=LABELS, pixel_range=None, size=32, train=None, test=None, **others):
    arrays = {"x_train": images, "y_train": labels, "x_test": images, "y_test": labels} | others
    np.savez(tmp_path / "data.npz", **{key: value for key, value in arrays.items() if value is not None})
    return read_npz(tmp_path / "data.npz", (size, size), Stated(pixel_range), train, test)


@pytest.mark.parametrize(
    "images",
    [
        IMAGES.transpose(0, 2, 3, 1),
        np.concatenate([IMAGES, np.full_like(IMAGES[:, :1], 255)], 1),
        IMAGES / 255,
        (IMAGES / 127.5 - 1).astype(np.float32),
        IMAGES.astype(np.float32),
        IMAGES.astype(np.int64),
        IMAGES.astype(np.uint16) * 257,
    ],
)
def test_layouts_and_ranges_give_the_same_bytes(tmp_path, images):
    assert np.array_equal(read(tmp_path, images).train.images, IMAGES)


@pytest.mark.parametrize("images", [IMAGES[:, 0], IMAGES[:, :1], IMAGES[:, 0, ..., None], IMAGES[:, :1].repeat(3, 1)])
def test_grey_images_get_one_channel(tmp_path, images):
    assert np.array_equal(read(tmp_path, images).train.images, IMAGES[:, :1])
    assert read(tmp_path, images, size=28).train.images.shape == (12, 1, 28, 28)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS + 9, ("9", "10", "11")),
        ((LABELS - 1.0)[:, None], ("-1", "0", "1")),
        (np.array(["a", "b", "no"])[LABELS], ("a", "b", "no")),
        (np.array(["\ufeffa\r", "b\r\n", "c"])[LABELS], ("a", "b", "c")),
        (np.array([b"a", b"b", "é".encode()])[LABELS], ("a", "b", "é")),
    ],
)
def test_labels_become_class_names(tmp_path, labels, classes):
    data = read(tmp_path, labels=labels)
    assert (data.classes, data.train.labels.tolist()) == (classes, LABELS.tolist())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": (IMAGES - 120.0) / 60}, "range is unclear; set pixel_range"),
        ({"images": IMAGES / 255 - 0.5}, "range is unclear"),
        ({"images": IMAGES // 16 * 1.0}, "range is unclear"),
        ({"images": IMAGES / 255, "x_test": IMAGES / 1}, "range is unclear"),
        ({"pixel_range": (0, 1)}, "outside the pixel_range"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"images": IMAGES.reshape(12, -1)}, "cannot tell the layout"),
        ({"labels": np.eye(3)[LABELS]}, "one label for each"),
        ({"labels": LABELS / 2}, "not whole numbers"),
        ({"y_test": LABELS % 2}, "class '2' has no test images"),
        ({"y_test": None}, r"cannot tell which arrays .*x_train, y_train, x_test.* test: \[IMAGES, LABELS\]"),
        ({"x_test": None, "y_test": None, "unseen": IMAGES, "truth": LABELS}, "cannot tell which arrays"),
        ({"test": ["x_tset", "y_test"]}, "'x_tset'; did you mean 'x_test'"),
        ({"labels": np.where(LABELS == 2, np.nan, LABELS)}, "image 2 has the missing label 'nan'"),
        ({"labels": np.array(["a", "b", np.nan])[LABELS]}, "image 2 has the missing label 'nan'"),
        ({"labels": np.array(["a", "", "c"])[LABELS]}, "image 1 has the missing label ''"),
        ({"labels": np.array(["a", "\r", "c"])[LABELS]}, "image 1 has the missing label"),
        ({"labels": np.array(["a", "b\rc", "c"])[LABELS]}, "has a line break"),
        ({"labels": np.array(["a", "a ", "c"])[LABELS]}, "'a' and 'a ' differ only in spaces"),
        ({"labels": np.array([b"a", b"caf\xe9", b"c"])[LABELS]}, "caf.xe9' is not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **arrays)


def test_a_stated_range_settles_it(tmp_path):
    assert np.array_equal(read(tmp_path, IMAGES / 255 - 0.5, pixel_range=(-0.5, 0.5)).train.images, IMAGES)


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train X_test y_test",
        "X_train Y_train x_val y_val",
        "trainX trainY validX validY",
        "xtrain ytrain xtest ytest",
        "train_images train_labels test_images test_labels val_images val_labels",
    ],
)
def test_test_arrays_are_found_under_their_usual_names(tmp_path, names):
    arrays = (IMAGES[:6], LABELS[:6], IMAGES[6:9], LABELS[6:9], IMAGES[9:], LABELS[9:])
    np.savez(tmp_path / "data.npz", class_names=np.array([None]), **dict(zip(names.split(), arrays, strict=False)))
    data = read_npz(tmp_path / "data.npz", (32, 32), Stated(), None, None)
    assert np.array_equal(data.train.images, IMAGES[:6])
    assert np.array_equal(data.test.images, IMAGES[6:9])


def test_the_benchmark_can_name_the_arrays(tmp_path):
    np.savez(tmp_path / "data.npz", a=IMAGES[:9], b=LABELS[:9], c=IMAGES[9:], d=LABELS[9:])
    assert np.array_equal(
        read_npz(tmp_path / "data.npz", (32, 32), Stated(), ["a", "b"], ["c", "d"]).test.images, IMAGES[9:]
    )
    assert read_npz(tmp_path / "data.npz", (32, 32), Stated(), ["a", "b"], None).held_out


def test_other_arrays_do_not_keep_a_fifth_from_being_held_out(tmp_path):
    assert read(tmp_path, x_test=None, y_test=None, mean=IMAGES.mean(0), names=np.array([None])).held_out


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_anywhere_in_an_npz_is_named_or_harmless(tmp_path, save):
    save(path := tmp_path / "data.npz", x_train=IMAGES[:, 0, :8, :8] // 64 * 64, y_train=LABELS)
    whole, expected = path.read_bytes(), read_npz(path, (32, 32), Stated(), None, None).checksum
    for start in range(0, len(whole), 17):
        for damaged in (whole[:start], whole[:start] + b"\xff\x07" + whole[start + 2 :]):
            path.write_bytes(damaged)
            try:
                assert read_npz(path, (32, 32), Stated(), None, None).checksum == expected
            except UserError as error:
                assert "data.npz" in str(error)


@pytest.mark.parametrize("mode", ["P", "CMYK", "RGBA"])
def test_pictures_in_memory_give_their_colours_whatever_their_mode(mode):
    colours = IMAGES[:, :, :4, :4].repeat(8, 2).repeat(8, 3)
    pictures = [Image.fromarray(x.transpose(1, 2, 0)).convert(mode, palette=Image.Palette.ADAPTIVE) for x in colours]
    forms = [(colours, LABELS), (pictures, LABELS), list(zip(pictures, LABELS, strict=True))]
    data = [define_benchmark("mine", form, image_size=32, classes_per_experience=3).load() for form in forms]
    assert len({each.checksum for each in data}) == 1


@pytest.mark.parametrize("missing", [None, float("nan"), pandas.NA])
def test_a_missing_label_in_memory_is_refused(missing):
    labels = ["a", "b", missing] * 4
    for form in ((IMAGES, labels), (IMAGES, pandas.Series(labels)), list(zip(IMAGES, labels, strict=True))):
        with pytest.raises(UserError, match="image 2 has the missing label"):
            define_benchmark("mine", form, image_size=32, classes_per_experience=3)


def test_an_npz_cannot_run_code(tmp_path):
    with pytest.raises(UserError, match="plain arrays"):
        read(tmp_path, x_train=np.array([Trap(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()


def test_an_npz_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "LARGE", 1000)
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: SimpleNamespace(free=2000))
    with pytest.raises(UserError, match=r"data.npz needs .* of disk"):
        read(tmp_path)


def test_torch_datasets_and_pairs_give_the_same_data():
    pillow = [
        (torchvision.transforms.functional.to_pil_image(x), y)
        for x, y in zip(torch.tensor(IMAGES), LABELS, strict=True)
    ]
    tensors = torch.utils.data.TensorDataset(torch.tensor(IMAGES) / 255, torch.tensor(LABELS))
    forms = [(IMAGES, LABELS), tensors.tensors, tensors, pillow]
    data = [define_benchmark("mine", form, image_size=32, classes_per_experience=[2, 1]).load() for form in forms]
    assert len({each.checksum for each in data}) == 1
    assert np.bincount(data[0].test.labels).tolist() == [1, 1, 1]


@given(st.lists(st.integers(2, 40), min_size=1, max_size=6), st.sampled_from([0.1, 0.2]))
def test_holding_out_divides_every_class_and_loses_nothing(counts, share):
    labels = np.random.default_rng(0).permutation(np.arange(len(counts)).repeat(counts))
    rest, held = Split(np.arange(len(labels)), labels).hold_out(share, tuple(map(str, counts)))
    assert sorted([*np.asarray(rest.images), *np.asarray(held.images)]) == list(range(len(labels)))
    assert np.bincount(held.labels).tolist() == [max(1, round(count * share)) for count in counts]
    assert np.array_equal(labels[np.asarray(held.images)], held.labels)
