import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import UserError, define_benchmark
from clgen_bench.data import dataset
from clgen_bench.data.arrays import read_npz
from clgen_bench.data.dataset import Split
from tests.support import Trap

IMAGES = np.random.default_rng(0).integers(256, size=(12, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(12) % 3


def read(tmp_path, images=IMAGES, labels=LABELS, pixel_range=None, size=32, **others):
    arrays = {"x_train": images, "y_train": labels, "x_test": images, "y_test": labels} | others
    np.savez(tmp_path / "data.npz", **{key: value for key, value in arrays.items() if value is not None})
    return read_npz(tmp_path / "data.npz", size, pixel_range)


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
        ({"x_test": IMAGES / 255}, "range is unclear"),
        ({"pixel_range": (0, 1)}, "outside the pixel_range"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"images": IMAGES.reshape(12, -1)}, "cannot tell the layout"),
        ({"labels": np.eye(3)[LABELS]}, "one label for each"),
        ({"labels": LABELS / 2}, "not whole numbers"),
        ({"y_test": LABELS % 2}, "class '2' has no test images"),
        ({"y_test": None}, "has no array y_test"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **arrays)


def test_a_stated_range_settles_it(tmp_path):
    assert np.array_equal(read(tmp_path, IMAGES / 255 - 0.5, pixel_range=(-0.5, 0.5)).train.images, IMAGES)


def test_an_npz_cannot_run_code(tmp_path):
    with pytest.raises(UserError, match="plain arrays"):
        read(tmp_path, x_train=np.array([Trap(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()


def test_an_npz_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="above the limit"):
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
    assert sorted([*rest.images, *held.images]) == list(range(len(labels)))
    assert np.bincount(held.labels).tolist() == [max(1, round(count * share)) for count in counts]
    assert np.array_equal(labels[held.images], held.labels)
