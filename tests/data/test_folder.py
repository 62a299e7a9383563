import os
import shutil
import struct
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from clgen_bench import UserError
from clgen_bench.data import conversion, decoded, folder, pictures, scratch
from clgen_bench.data.pixels import Stated

CLASSES = ("01", "blue tit", "mésange")


def read_folder(root, size, train=None, test=None):
    return folder.read_folder(root, (size, size), Stated(), train, test)


def picture(seed, grey=False):
    """Blocks of a few colours, which every mode and a palette can hold exactly."""
    blocks = np.random.default_rng(seed).integers(256, size=(4, 4, 1 if grey else 3), dtype=np.uint8)
    return Image.fromarray(np.broadcast_to(blocks, (4, 4, 3)).repeat(8, 0).repeat(8, 1))


def plain(image, stem):
    image.save(f"{stem}.png")


def write_folder(root, save=plain, grey=False, splits=("train", "test"), rename=str, count=3):
    for number, (split, name) in enumerate((split, name) for split in splits for name in CLASSES):
        (place := root / split / rename(name)).mkdir(parents=True)
        for index in range(count):
            save(picture(100 * number + index, grey), place / str(index))
    return root


def rotated(image, stem, suffix="png"):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(f"{stem}.{suffix}", exif=exif)


def with_text_in_number_fields(image, stem):
    """Upside down, and with a resolution of "abc"."""
    fields = struct.pack("<HHII", 0x0112, 3, 1, 3) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + fields + bytes(4)
    image.rotate(180).save(f"{stem}.jpg", exif=exif, quality=100, subsampling=0)


def sixteen_bits(image, stem, suffix):
    kind = np.int32 if suffix == "pgm" else np.uint16  # older Pillow writes a 16-bit PGM only from these
    Image.fromarray(np.asarray(image.convert("L")).astype(kind) * 257).save(f"{stem}.{suffix}")


def widened(image, stem):
    (wide := Image.new("RGB", (64, 32), "red")).paste(image, (16, 0))
    wide.save(f"{stem}.png")


SAVERS = {
    "mixed formats": lambda image, stem: image.save(f"{stem}.{['BMP', 'tiff', 'WebP'][int(stem.name)]}", lossless=True),
    "palette": lambda image, stem: image.convert("P", palette=Image.Palette.ADAPTIVE).save(f"{stem}.png"),
    "alpha": lambda image, stem: image.convert("RGBA").save(f"{stem}.png"),
    "cmyk": lambda image, stem: image.convert("CMYK").save(f"{stem}.tif"),
    "exif": rotated,
    "exif in a tiff": lambda image, stem: rotated(image, stem, "tif"),
    "wide": widened,
    "large colour profile": lambda image, stem: image.save(f"{stem}.png", icc_profile=bytes(2**21)),
    "latin-1 file name": lambda image, stem: plain(image, f"{stem}" + os.fsdecode(b"\xe9")),
}
GREY_SAVERS = {
    "grey": lambda image, stem: image.convert("L").save(f"{stem}.png"),
    "grey with alpha": lambda image, stem: image.convert("LA").save(f"{stem}.png"),
    "16-bit png": lambda image, stem: sixteen_bits(image, stem, "png"),
    "16-bit tiff": lambda image, stem: sixteen_bits(image, stem, "tif"),
    "16-bit pgm": lambda image, stem: sixteen_bits(image, stem, "pgm"),
    "8 and 16 bits": lambda image, stem: plain(image, stem) if stem.name == "0" else sixteen_bits(image, stem, "png"),
}


@pytest.mark.parametrize("kind", SAVERS | GREY_SAVERS)
def test_lossless_variants_equal_the_clean_folder(tmp_path, kind):
    grey = kind in GREY_SAVERS
    clean = read_folder(write_folder(tmp_path / "clean", grey=grey), 32)
    assert clean.train.images.shape == (9, 1 if grey else 3, 32, 32)
    assert (
        read_folder(write_folder(tmp_path / "other", (SAVERS | GREY_SAVERS)[kind], grey), 32).checksum == clean.checksum
    )


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpegs_of_mixed_sizes_are_close_to_the_clean_folder(tmp_path, mode):
    def save(image, stem):
        side = 64 * (int(stem.name) + 1)
        image.resize((side, side), Image.Resampling.NEAREST).convert(mode).save(f"{stem}.JPG", quality=95)

    clean, other = (read_folder(write_folder(tmp_path / str(n), how), 32) for n, how in enumerate((plain, save)))
    assert np.abs(clean.train.images.astype(int) - other.train.images).mean() < 5


def test_exif_with_text_in_a_number_field_still_turns_the_image(tmp_path):
    clean, other = (
        read_folder(write_folder(tmp_path / how.__name__, how), 32) for how in (plain, with_text_in_number_fields)
    )
    assert np.abs(clean.train.images.astype(int) - other.train.images).max() < 4


def test_stray_files_and_decomposed_accents_change_nothing(tmp_path):
    root = write_folder(tmp_path / "messy", rename=lambda name: unicodedata.normalize("NFD", name))
    for place in (root, root / "train", root / "train/01"):
        for stray in (".DS_Store", "Thumbs.db", "._0.jpg", "notes.txt"):
            (place / stray).write_bytes(b"junk")
        for hidden in (".ipynb_checkpoints", "__MACOSX"):
            (place / hidden).mkdir()
            plain(picture(0), place / hidden / "0")
    data = read_folder(root, 32)
    assert data.classes == CLASSES
    assert data.checksum == read_folder(write_folder(tmp_path / "clean"), 32).checksum


@pytest.mark.parametrize("split", ["train", "."])
def test_without_a_test_folder_a_fifth_of_each_class_is_held_out(tmp_path, split):
    data = read_folder(write_folder(tmp_path / "a", splits=[split], count=10), 32)
    assert data.held_out
    assert np.bincount(data.test.labels).tolist() == [2, 2, 2]
    assert len({image.tobytes() for image in [*data.train.images, *data.test.images]}) == 30
    assert read_folder(write_folder(tmp_path / "b", splits=[split], count=10), 32).checksum == data.checksum


def test_a_class_may_be_called_train(tmp_path):
    root = write_folder(tmp_path / "vehicles", splits=["."], rename=lambda name: name.replace("01", "train"))
    assert read_folder(root, 32).classes == ("blue tit", "mésange", "train")


def test_decoding_is_cached_until_the_folder_changes(tmp_path, monkeypatch):
    root = write_folder(tmp_path / "data")
    first = read_folder(root, 32)
    with monkeypatch.context() as patch:
        patch.delattr(pictures, "read")
        assert read_folder(root, 32).checksum == first.checksum
    plain(picture(999), root / "train/01/0")
    assert read_folder(root, 32).checksum != first.checksum
    (root / "train/01/0.png").unlink()
    assert len(read_folder(root, 32).train.labels) == 8


def test_what_was_decoded_another_way_is_not_used(tmp_path, monkeypatch):
    root = write_folder(tmp_path / "data")
    with monkeypatch.context() as patch:
        patch.setattr(decoded, "_READING", 0)
        patch.setattr(conversion, "_UPRIGHT", {"None": Image.Transpose.ROTATE_180})
        stale = read_folder(root, 32)
    assert np.array_equal(read_folder(root, 32).train.images, stale.train.images[..., ::-1, ::-1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "train/01/1.png").write_bytes((root / "train/01/1.png").read_bytes()[:60]), "01/1.png"),
        (lambda root: (root / "train/01/photo.heic").write_bytes(b"?"), "cannot read the image .*photo.heic"),
        (lambda root: (root / "train/01/gone.png").symlink_to("nowhere"), "gone.png"),
        (lambda root: Image.new("F", (32, 32), np.nan).save(root / "train/01/depth.tif"), "depth.tif .*NaN"),
        (lambda root: (root / "train/01").rename(root / "train" / os.fsdecode(b"caf\xe9")), "caf.xe9' is not UTF-8"),
        (lambda root: (root / "train/wren").mkdir(), "class 'wren' has no images"),
        (lambda root: shutil.rmtree(root / "test/blue tit"), "class 'blue tit' is in .*train but not in .*test"),
        (lambda root: plain(picture(0), root / "train/loose"), "loose.png is in no class"),
        (lambda root: shutil.rmtree(root / "train"), r"cannot tell which folders .*\(test\)"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, spoil, message):
    spoil(root := write_folder(tmp_path / "data"))
    with pytest.raises(UserError, match=message):
        read_folder(root, 32)


def test_too_much_data_is_refused_before_any_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "LARGE", 1000)
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * 17 * 3 * 32 * 32))
    monkeypatch.delattr(pictures, "convert")
    with pytest.raises(UserError, match="of disk while it is decoded"):
        read_folder(write_folder(tmp_path / "data"), 32)


@pytest.mark.parametrize(
    "splits",
    [
        "Training Testing",
        "training_set/training_set test_set/test_set",
        "seg_train/seg_train seg_test/seg_test seg_pred/seg_pred",
        "archive/data/train archive/data/test",
        "trainset testset",
        "train val",
        "train valid",
        "train2017 val2017",
        "train testing",
        "train test val",
        "train test train_extra",
    ],
)
def test_splits_are_found_under_their_usual_names(tmp_path, splits):
    data = read_folder(write_folder(tmp_path / "data", splits=splits.split()), 32)
    assert data.checksum == read_folder(write_folder(tmp_path / "clean"), 32).checksum


@pytest.mark.parametrize(
    ("splits", "loose", "message"),
    [
        ("training testing", "training/loose", "loose.png is in no class"),
        ("lernen pruefen", "lernen/loose", "cannot tell which folders"),
        ("a/images b/images", "", "cannot tell which folders"),
        ("train unseen", "", "cannot tell which folders"),
        ("train val final", "", "cannot tell which folders"),
        ("train test_a test_b", "", "cannot tell which folders"),
        ("seg_train", "seg_pred/0", "cannot tell which folders"),
        ("data/train data/test", "samples/0", "cannot tell which folders"),
        ("train", "car/0", "cannot tell which folders"),
        ("train val", "test/0", "test has no class folders.* test: FOLDER"),
        ("", "seg_train/0 seg_test/0", "seg_train has no class folders"),
    ],
)
def test_splits_never_become_classes_and_none_is_passed_over(tmp_path, splits, loose, message):
    root = write_folder(tmp_path / "data", splits=splits.split())
    for stem in loose.split():
        (root / stem).parent.mkdir(parents=True, exist_ok=True)
        plain(picture(0), root / stem)
    with pytest.raises(UserError, match=message):
        read_folder(root, 32)


def test_the_benchmark_can_name_the_splits(tmp_path):
    clean = read_folder(write_folder(tmp_path / "clean"), 32)
    root = write_folder(tmp_path / "data", splits=["train", "b", "test"])
    assert read_folder(root, 32).checksum != clean.checksum
    assert read_folder(root, 32, "train", "b").checksum == read_folder(root, 32, test="b").checksum == clean.checksum
    assert read_folder(root, 32, "train").held_out
    assert read_folder(root, 32, ".").classes == ("b", "test", "train")
    with pytest.raises(UserError, match="lies within the training folder"):
        read_folder(root, 32, ".", "b")


def test_classes_may_have_folders_of_their_own(tmp_path):
    for seed, place in enumerate(["bullet_train", "test_tube", "cat/images", "dog/images", "dog/puppies"] * 2):
        (tmp_path / "data" / place).mkdir(parents=True, exist_ok=True)
        plain(picture(seed), tmp_path / "data" / place / str(seed))
    assert read_folder(tmp_path / "data", 32).classes == ("bullet_train", "cat", "dog", "test_tube")
