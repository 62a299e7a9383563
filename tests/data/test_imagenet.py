import pickle

import numpy as np
import pytest
from PIL import Image

from clgen_bench import UserError, load_benchmark
from clgen_bench.data.benchmarks import find_benchmark

SYNSETS = find_benchmark("dogs-10cls").dataset.synsets


def write_batches(folder, as_npz=False):
    """Each image is filled with its label, which counts from 1, but for a black pixel in validation images."""
    labels = np.arange(1, 221)
    batch = {"data": np.tile(labels[:, None].astype(np.uint8), 12288), "labels": labels.tolist()}
    for name in [*(f"part{number // 6}/train_data_batch_{number}" for number in range(1, 11)), "val_data"]:
        (folder / name).parent.mkdir(exist_ok=True)
        batch["data"][:, 0] *= name != "val_data"
        np.savez(folder / name, **batch) if as_npz else (folder / name).write_bytes(pickle.dumps(batch, 3))


@pytest.mark.parametrize("as_npz", [False, True])
def test_batches_give_the_wanted_classes_only(tmp_path, as_npz):
    write_batches(tmp_path, as_npz)
    assert len(find_benchmark("dogs-10cls").load(tmp_path).train.labels) == 10 * len(SYNSETS)
    for order, names, labels in ((1, "Chihuahua", [172, 98, 86, 68]), (2, "Rhodesian_ridgeback", [199, 116, 129, 111])):
        benchmark = load_benchmark("dogs-10cls", order, data_dir=tmp_path)
        assert (benchmark.sizes, benchmark.classes[0]) == ([10, 10, 10], names)
        assert [int(benchmark.test_images(range(c, c + 1)).images.max()) - 1 for c in range(4)] == labels


def test_a_folder_tree_is_read_by_wordnet_id(tmp_path):
    for split in ("train", "val"):
        for wordnet_id, label in [*((each.wordnet_id, each.label) for each in SYNSETS), ("n01440764", 0)]:
            (tmp_path / split / wordnet_id).mkdir(parents=True)
            Image.new("L", (90, 70), label if split == "train" else 255).save(
                tmp_path / split / wordnet_id / "0.JPEG", quality=100
            )
    benchmark = load_benchmark("dogs-10cls", data_dir=tmp_path)
    assert benchmark.shape == (3, 64, 64)
    assert benchmark.train_images(range(1)).images.unique().tolist() == [172]

    (tmp_path / "val/n02085620").rename(tmp_path / "val/other")
    with pytest.raises(UserError, match="n02085620 of class 'Chihuahua'"):
        load_benchmark("dogs-10cls", data_dir=tmp_path)


def test_missing_and_damaged_batches_are_named(tmp_path):
    with pytest.raises(UserError, match="needs a registration"):
        load_benchmark("dogs-10cls", data_dir=tmp_path)
    write_batches(tmp_path)
    (tmp_path / "val_data").write_bytes(b"\x80\x03}")
    with pytest.raises(UserError, match="val_data is damaged"):
        load_benchmark("dogs-10cls", data_dir=tmp_path)
    (tmp_path / "val_data").unlink()
    with pytest.raises(UserError, match="lacks val_data"):
        load_benchmark("dogs-10cls", data_dir=tmp_path)
