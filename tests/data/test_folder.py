import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from clgen_bench import UserError
from clgen_bench.data import dataset, pictures
from clgen_bench.data.folder import read_folder

CLASSES = ("01", "blue tit", "mésange")


def picture(seed, grey=False):
    """Blocks of a few colours, which every mode and a palette can hold exactly."""
    blocks = np.random.default_rng(seed).integers(256, size=(4, 4, 1 if grey else 3), dtype=np.uint8)
    return Image.fromarray(np.broadcast_to(blocks, (4, 4, 3)).repeat(8, 0).repeat(8, 1))


def plain(image, stem):
    image.save(f"{stem}.png")


def write_folder(root, save=plain, grey=False, splits=("train", "test"), rename=str, count=3):
    for number, (split, name) in enumerate((split, name) for split in splits for name in CLASSES):
        (folder := root / split / rename(name)).mkdir(parents=True)
        for index in range(count):
            save(picture(100 * number + index, grey), folder / str(index))
    return root


def rotated(image, stem):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(f"{stem}.png", exif=exif)


def sixteen_bits(image, stem, suffix):
    Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257).save(f"{stem}.{suffix}")


def widened(image, stem):
    (wide := Image.new("RGB", (64, 32), "red")).paste(image, (16, 0))
    wide.save(f"{stem}.png")


SAVERS = {
    "mixed formats": lambda image, stem: image.save(f"{stem}.{['BMP', 'tiff', 'WebP'][int(stem.name)]}", lossless=True),
    "palette": lambda image, stem: image.convert("P", palette=Image.Palette.ADAPTIVE).save(f"{stem}.png"),
    "alpha": lambda image, stem: image.convert("RGBA").save(f"{stem}.png"),
    "cmyk": lambda image, stem: image.convert("CMYK").save(f"{stem}.tif"),
    "exif": rotated,
    "wide": widened,
}
GREY_SAVERS = {
    "grey": lambda image, stem: image.convert("L").save(f"{stem}.png"),
    "grey with alpha": lambda image, stem: image.convert("LA").save(f"{stem}.png"),
    "16-bit png": lambda image, stem: sixteen_bits(image, stem, "png"),
    "16-bit tiff": lambda image, stem: sixteen_bits(image, stem, "tif"),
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


def test_stray_files_and_decomposed_accents_change_nothing(tmp_path):
    root = write_folder(tmp_path / "messy", rename=lambda name: unicodedata.normalize("NFD", name))
    for folder in (root, root / "train", root / "train/01"):
        for stray in (".DS_Store", "Thumbs.db", "._0.jpg", "notes.txt"):
            (folder / stray).write_bytes(b"junk")
        for hidden in (".ipynb_checkpoints", "__MACOSX"):
            (folder / hidden).mkdir()
            plain(picture(0), folder / hidden / "0")
    data = read_folder(root, 32)
    assert data.classes == CLASSES
    assert data.checksum == read_folder(write_folder(tmp_path / "clean"), 32).checksum


def test_transparent_pixels_are_white_whatever_they_hide():
    assert (pictures.square(Image.new("RGBA", (32, 32), (9, 9, 9, 0)), 32) == 255).all()


@pytest.mark.parametrize("split", ["train", "."])
def test_without_a_test_folder_a_fifth_of_each_class_is_held_out(tmp_path, split):
    data = read_folder(write_folder(tmp_path / "a", splits=[split], count=10), 32)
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
        patch.delattr(pictures, "stack")
        assert read_folder(root, 32).checksum == first.checksum
    plain(picture(999), root / "train/01/0")
    assert read_folder(root, 32).checksum != first.checksum
    (root / "train/01/0.png").unlink()
    assert len(read_folder(root, 32).train.labels) == 8


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "train/01/1.png").write_bytes((root / "train/01/1.png").read_bytes()[:60]), "01/1.png"),
        (lambda root: (root / "train/01/photo.heic").write_bytes(b"?"), "cannot read the image .*photo.heic"),
        (lambda root: (root / "train/01/gone.png").symlink_to("nowhere"), "gone.png"),
        (lambda root: Image.new("F", (32, 32)).save(root / "train/01/depth.tif"), "depth.tif .*no fixed range"),
        (lambda root: (root / "train/wren").mkdir(), "class 'wren' has no images"),
        (lambda root: shutil.rmtree(root / "test/blue tit"), "class 'blue tit' is in .*train but not in .*test"),
        (lambda root: plain(picture(0), root / "train/loose"), "loose.png is in no class"),
        (lambda root: shutil.rmtree(root / "train"), "no train folder"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, spoil, message):
    spoil(root := write_folder(tmp_path / "data"))
    with pytest.raises(UserError, match=message):
        read_folder(root, 32)


def test_too_much_data_is_refused_before_any_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 17 * 3 * 32 * 32)
    monkeypatch.delattr(pictures, "stack")
    with pytest.raises(UserError, match="above the limit"):
        read_folder(write_folder(tmp_path / "data"), 32)


def test_splits_of_other_names_are_not_taken_for_classes(tmp_path):
    with pytest.raises(UserError, match="Testing and Training look like splits"):
        read_folder(write_folder(tmp_path / "data", splits=["Training", "Testing"]), 32)
