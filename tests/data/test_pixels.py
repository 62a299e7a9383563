"""The same pixels mean the same in a folder, in an .npz file and in memory."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clgen_bench import UserError, define_benchmark
from clgen_bench.data.benchmarks import find_benchmark

BYTES = np.random.default_rng(0).integers(256, size=(2, 6, 28, 28), dtype=np.uint8)
"""Two splits."""
LABELS = np.arange(2).repeat(3)


def from_file(folder, source, keys):
    dataset = ", ".join([source, *(f"{key}: {value}" for key, value in keys.items())])
    (folder / "b.yaml").write_text(f"dataset: {{{dataset}}}\nimage_size: 28\nclasses_per_experience: 2\n")
    return find_benchmark(folder / "b.yaml").load()


def from_folder(splits, **keys):
    root = Path(tempfile.mkdtemp(dir="."))
    for split, images in zip(("train", "test"), splits, strict=True):
        for row, (image, label) in enumerate(zip(images, LABELS, strict=True)):
            (folder := root / split / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{row}.{'png' if image.dtype.kind == 'u' else 'tif'}")
    return from_file(root, "kind: image-folder, path: .", keys)


def from_npz(splits, **keys):
    np.savez("a.npz", x_train=splits[0], y_train=LABELS, x_test=splits[1], y_test=LABELS)
    return from_file(Path(), "kind: npz, path: a.npz", keys)


def from_pictures(splits, **keys):
    datasets = [list(zip(map(Image.fromarray, images), LABELS, strict=True)) for images in splits]
    return define_benchmark("mine", *datasets, image_size=28, classes_per_experience=2, **keys).load()


@pytest.fixture(params=[from_folder, from_npz, from_pictures])
def read(request):
    def images(splits, **keys):
        data = request.param(splits, **keys)
        return np.stack([data.train.images[:, 0], data.test.images[:, 0]])

    return images


def up_to(white, dtype):
    return np.rint(BYTES / 255 * white).astype(dtype)


def strokes(shade):
    """On transparency."""
    return np.stack([np.full_like(BYTES, shade)] * 3 + [BYTES], -1)


@pytest.mark.parametrize(
    "splits",
    [
        *(up_to(2**bits - 1, np.uint16) for bits in (8, 10, 12, 14, 16)),
        up_to(4095, np.int32),
        (BYTES / 255).astype(np.float32),
        (BYTES / 127.5 - 1).astype(np.float32),
        (BYTES[0], up_to(4095, np.uint16)[1]),
    ],
)
def test_a_range_that_the_pixels_fill_is_recognised(read, splits):
    assert np.array_equal(read(splits), BYTES)


def test_a_mask_of_0_and_1_is_black_and_white(read):
    assert np.array_equal(read(BYTES // 128), BYTES // 128 * 255)


@pytest.mark.parametrize(("white", "dtype"), [(16, np.uint8), (2000, np.uint16), (100, np.float32)])
def test_any_other_range_is_refused_until_it_is_stated(read, white, dtype):
    splits = up_to(white, dtype)
    with pytest.raises(UserError, match=rf"span \[0, {white}\].*set pixel_range"):
        read(splits)
    assert np.abs(read(splits, pixel_range=[0, white]) - splits / white * 255).max() <= 0.501
    with pytest.raises(UserError, match="outside the pixel_range"):
        read(splits, pixel_range=[0, white - 1])


def test_splits_of_different_depths_are_refused(read):
    with pytest.raises(UserError, match=r"\[0, 65535\] and \[0, 4095\]"):
        read((up_to(65535, np.uint16)[0], up_to(4095, np.uint16)[1]))


def test_a_12_bit_range_does_not_blacken_what_was_cut_to_its_top_byte(read):
    with pytest.raises(UserError, match="only the top 8 bits"):
        read(BYTES // 16, pixel_range=[0, 4095])


def test_strokes_on_transparency_are_laid_on_what_shows_them(read):
    assert np.array_equal(read(strokes(0)), 255 - BYTES)
    assert np.array_equal(read(strokes(255)), BYTES)


def test_strokes_of_both_shades_need_a_stated_background(read):
    splits = strokes(0)[0], strokes(255)[1]
    with pytest.raises(UserError, match="set background: grey"):
        read(splits)
    alpha, shades = BYTES / 255, np.array([0, 255])[:, None, None, None]
    assert np.abs(read(splits, background="grey") - (alpha * shades + (1 - alpha) * 128)).max() <= 1


def test_another_pixel_range_is_not_answered_from_the_cache():
    from_npz(BYTES // 16, pixel_range=[0, 15])
    assert from_file(Path(), "kind: npz, path: a.npz", {"pixel_range": [0, 255]}).train.images.max() == 15


@pytest.mark.parametrize(
    ("source", "checksum"),
    [(from_folder, "6b89e05101988251"), (from_npz, "ccc827f1da38e72c"), (from_pictures, "6b89e05101988251")],
)
def test_16_bit_images_keep_the_checksum_that_stored_runs_have(source, checksum):
    splits = (np.arange(BYTES.size) * 287 % 65536).astype(np.uint16).reshape(BYTES.shape)
    assert source(splits).checksum[:16] == checksum


def test_a_hot_pixel_does_not_blacken_twelve_bit_images(read):
    splits = BYTES.astype(np.uint16) * 16
    splits[:, :, 3, 3] = 65535
    with pytest.raises(UserError, match="nearly black; clip the stray pixels"):
        read(splits)
    assert np.median(read(splits, pixel_range=[0, 65535])) < 16
