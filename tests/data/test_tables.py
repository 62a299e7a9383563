import json
import sys
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from clgen_bench import UserError
from clgen_bench.data.benchmarks import find_benchmark
from tests.support import coded_images

CLASSES = ("01", "10", "blue tit, male")
ROWS = [
    (f"{split}/{name}/{number}.png", name, split)
    for split, count in (("train", 3), ("test", 2))
    for name in CLASSES
    for number in range(count)
]
HEADER = ("path", "label", "split")


def load(dataset):
    Path("b.yaml").write_text(f"dataset: {{{dataset}}}\nimage_size: 8\nclasses_per_experience: 1")
    return find_benchmark("b.yaml").load()


@pytest.fixture(autouse=True)
def clean(in_scratch_folder):
    """The checksum of the same images as a folder."""
    for (file, _, _), image in zip(ROWS, coded_images([2 + CLASSES.index(row[1]) for row in ROWS], 8), strict=True):
        Path("d", file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(Path("d", file))
    return load("kind: image-folder, path: d").checksum


def text(rows=ROWS, header=HEADER, separator=","):
    return "".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in [header, *rows])


def load_csv(content, keys=""):
    Path("d/a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(f"kind: csv, path: d/a.csv, {keys}")


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (text(), ""),
        (text().replace("\n", "\r\n").encode("utf-8-sig"), ""),
        ("sep=;\n" + text(separator=";").replace('"', "").replace("/", "\\"), ""),
        (text(separator="\t", header=("File Name", "Class", "Set")).replace('"train"', "Train "), ""),
        ("My birds,2024\n,,\n" + text(separator=", ").replace("\n", ",,\n\n"), ""),
        (text([(n, *row[::-1]) for n, row in enumerate(ROWS[::-1])], ("", *HEADER[::-1])), ""),
        (text().replace('"test"', "val").replace('"blue tit', '"blue\xa0tit', 1), ""),
        (text(header="abc"), "image_column: a, label_column: b, split_column: c"),
        (text(header=()), "image_column: 1, label_column: 2, split_column: 3"),
        (text([(*row[:2], row[2] == "test") for row in ROWS], (*HEADER[:2], "is_valid")), "train: false, test: true"),
        (text([(f"../{file}", *rest) for file, *rest in ROWS]), "images: train"),
    ],
)
def test_a_csv_as_people_save_it_gives_what_the_folder_gives(clean, content, keys):
    assert load_csv(content, keys).checksum == clean


def test_a_table_for_each_split_with_or_without_a_header(clean):
    Path("d/train.csv").write_text(text([row[:2] for row in ROWS[:9]], ()))
    Path("d/val.csv").write_text(text([row[:2] for row in ROWS[9:]], HEADER[:2]))
    assert load("kind: csv, path: d").checksum == load("kind: csv, path: d, test: val.csv").checksum == clean
    assert load("kind: csv, path: d, train: train").held_out


def test_without_splits_a_fifth_is_held_out_and_numbers_sort_by_value():
    numbers = dict(zip(CLASSES, ("10.0", "9.0", "-1"), strict=True))
    data = load_csv(text([(file, numbers[name], split) for file, name, split in ROWS]), "split_column: none")
    assert (data.classes, data.held_out, len(data.test.labels)) == (("-1", "9", "10"), True, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text().replace("train/10/1.png", "C:\\me\\1.png"), "line 6: there is no file"),
        (text().replace("train/10/1.png", "train/10/0.png"), "line 5 and .* line 6 both list"),
        (text().replace("train/10/1.png", ""), "line 6 has no image"),
        (text().replace('"10"', "", 1), "line 5 has the missing label"),
        (text().replace('"10"', "#N/A", 1), "line 5 has the missing label"),
        (text().replace('"01"', "1", 1), "'01' and '1' may be one class"),
        (text().replace('"blue', '"Blue', 1), "may be one class"),
        (text().replace('"train"', "trian", 1), "cannot tell which splits .*trian"),
        (text().replace('"train"', "", 1), "line 2 has no split"),
        (text().replace('"', ""), "line 8, has more cells than the header"),
        (text()[:-2], "line 16: unexpected end of data"),
        (text(header=("path", "label", "class")), r"which column .*\(label, class\) holds the labels"),
        (text(header=("path", "label", "label")), "2 columns called 'label'"),
        (text(header=("path", "species", "split")), "label_column: NAME"),
        (text(header=("path", "label", "année")).encode("cp1252"), "line 1, is not UTF-8"),
        (text([]), "has no rows"),
        ("", "a.csv is empty"),
    ],
)
def test_an_unclear_csv_is_refused_by_name(content, message):
    with pytest.raises(UserError, match=message):
        load_csv(content)


def test_a_changed_image_is_decoded_again(clean):
    assert load_csv(text()).checksum == clean
    Image.new("L", (8, 8), 99).save(Path("d", ROWS[0][0]))
    assert (load("kind: csv, path: d/a.csv").train.images[0] == 99).all()


def write_parquet(name, rows, names=CLASSES, embedded=True, **others):
    images = [
        {"bytes": Path("d", file).read_bytes() if embedded else None, "path": str(Path("d", file).resolve())}
        for file, _, _ in rows
    ]
    columns = {
        "img": pyarrow.array(images, pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})),
        "fine": [names.index(label) if names else label for _, label, _ in rows],
    }
    features = {"img": {"_type": "Image"}, "fine": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table(columns | others, metadata=metadata), name, row_group_size=2)


def write_repository(**options):
    write_parquet("hub/data/train-00000-of-00002-ab12.parquet", ROWS[:4], **options)
    write_parquet("hub/data/train-00001-of-00002-cd34.parquet", ROWS[4:9], **options)
    write_parquet("hub/data/test-00000-of-00001-ef56.parquet", ROWS[9:], **options)


@pytest.mark.parametrize("embedded", [True, False])
def test_a_hub_repository_gives_what_the_folder_gives(clean, embedded):
    write_repository(embedded=embedded)
    assert load("kind: parquet, path: hub").checksum == clean
    Image.new("L", (8, 8), 99).save(Path("d", ROWS[0][0]))
    assert (load("kind: parquet, path: hub").checksum == clean) == embedded


def test_classes_keep_the_numbers_that_the_file_gives_them():
    write_repository(names=CLASSES[::-1])
    data = find_benchmark("hub").load()
    assert data.classes == CLASSES[::-1]
    assert np.array_equal(data.test.images.mean((1, 2, 3)) // 24, 4 - data.test.labels)


def test_one_parquet_file_with_plain_labels_and_a_split_column(clean):
    write_parquet("a.parquet", ROWS, names=None, split=[row[2] for row in ROWS])
    assert load("kind: parquet, path: a.parquet, label_column: fine").checksum == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.write_text("version https://git-lfs"), "cannot read .*test-00000.* as Parquet"),
        (lambda file: next(file.parent.glob("train-00001*")).unlink(), "1 files of data/train, whose names say 2"),
        (lambda file: write_parquet(file, ROWS[9:], fine=[-1] * 6), "row 0 has the label -1, which is no class"),
        (lambda file: write_parquet(file, ROWS[9:], fine=[0, None] * 3), "row 1 has the missing label"),
        (lambda file: write_parquet(file, ROWS[9:], fine=[[0, 1]] * 6), "give each image one class"),
        (lambda file: write_parquet(file, ROWS[9:], img=[b"no image"] * 6), "cannot read the image .*row 0"),
        (lambda file: write_parquet(file, ROWS[9:], img=[[0.5]] * 6), "not image files"),
        (lambda file: write_parquet(file, ROWS[9:], CLASSES[::-1]), "differ in the names of their classes"),
        (lambda file: write_parquet(file, ROWS[:9]), "are copies of training images"),
        (lambda file: write_parquet("hub/cropped/train-0.parquet", ROWS), "cannot tell which splits"),
    ],
)
def test_unclear_parquet_is_refused_by_name(change, message):
    write_repository()
    change(next(Path("hub/data").glob("test*")))
    with pytest.raises(UserError, match=message):
        load("kind: parquet, path: hub")


def test_parquet_without_pyarrow_names_the_extra(monkeypatch):
    write_repository()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"clgen-bench\[parquet\]"):
        load("kind: parquet, path: hub")
