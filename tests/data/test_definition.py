import pytest

from clgen_bench import UserError
from clgen_bench.config.protocol import Protocol
from clgen_bench.data.benchmarks import benchmark_files, find_benchmark

BASE = "name: birds\ndataset: {kind: image-folder, path: birds}\nimage_size: '32'\n"
BIRDS = ("crow", "gull", "tern", "wren")


def define(tmp_path, rest="classes_per_experience: 2\n", encode=str.encode):
    (tmp_path / "b.yaml").write_bytes(encode(BASE + rest))
    return find_benchmark(tmp_path / "b.yaml")


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.encode("utf-8-sig"), lambda text: text.replace("\n", "\r\n").encode("utf-16")],
)
def test_yaml_as_people_type_it(tmp_path, encode):
    rest = "classes_per_experience: [3, 1]\norders: [[no, 01, 1.5, é]]\nprofiles:\n  fast: {lr: 2e-4}\n"
    definition = define(tmp_path, rest, encode)
    assert definition.experiences(("01", "1.5", "no", "é"), 1) == [["no", "01", "1.5"], ["é"]]
    assert float(definition.profile("fast")["lr"]) == 2e-4


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("classes_per_experience: 2\nimage_size: 64\n", "line 5: the key 'image_size' is given twice"),
        ("classes_per_experiance: 2\n", "unknown key 'classes_per_experiance'; did you mean 'classes_per_experience'"),
        ("classes_per_experience: 2\nprofiles: {Fast: {lr: 1}}\n", "'Fast' would be a new profile.*write 'fast'"),
        ("classes_per_experience: 2\nprofiles: {fast/32: {lr: 1}}\n", "'fast/32' would be a new.*write 'fast'"),
        ("classes_per_experience:\n", "classes_per_experience has no value"),
        ("classes_per_experience:\xa02\n", "replace the no-break spaces"),
        ("", "classes_per_experience is missing"),
        ("classes_per_experience: 0\n", "classes_per_experience=0 is not valid"),
        ("classes_per_experience: [2\n", "b.yaml, line"),
        ("classes_per_experience: !!python/object/apply:os.getcwd []\n", "could not determine a constructor"),
    ],
)
def test_mistakes_in_the_file_are_named(tmp_path, rest, message):
    with pytest.raises(UserError, match=message):
        define(tmp_path, rest)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (["crow", "gull", 0, "tern"], "class 'crow' is in the order twice"),
        (["crow", "gul"], "unknown class 'gul'; did you mean 'gull'"),
        ([0, 4], "unknown class index 4"),
        ([0, -1], "unknown class index -1"),
        ([0, 1, 2], "3 classes do not divide into experiences of 2"),
    ],
)
def test_mistakes_in_an_order_are_named(tmp_path, order, message):
    with pytest.raises(UserError, match=message):
        define(tmp_path).experiences(BIRDS, 1, Protocol(class_order=order))


def test_numbers_in_an_order_are_refused_only_if_the_two_readings_differ(tmp_path):
    definition = define(tmp_path)
    assert definition.experiences(("0", "1", "2"), 1, Protocol(class_order=[2, 0])) == [["2", "0"]]
    assert definition.experiences(("1", "2", "3"), 1, Protocol(class_order=["2", "1"])) == [["2", "1"]]
    with pytest.raises(UserError, match='quote names: "2"'):
        definition.experiences(("1", "2", "3"), 1, Protocol(class_order=[2, 1]))


def test_each_built_in_benchmark_is_named_as_its_file():
    assert len(benchmark_files()) == 8
    for name in benchmark_files():
        definition = find_benchmark(name)
        assert definition.name == name
        assert all(len(set(order)) == len(order) == len(definition.orders[0]) for order in definition.orders)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("{kind: npz, path: a.npz, test: x_val}", "two arrays of an npz"),
        ("{kind: image-folder, path: a, test: [a, b]}", "name one folder"),
        ("{kind: mnist, train: a}", "name one folder"),
        ("{kind: mnist, background: black}", "not for mnist"),
        ("{kind: image-folder, path: a, pixel_range: [1, 0]}", "black and then white"),
    ],
)
def test_a_key_that_the_dataset_would_ignore_is_refused(tmp_path, dataset, message):
    (tmp_path / "b.yaml").write_text(f"dataset: {dataset}\nimage_size: 28\nclasses_per_experience: 2\n")
    with pytest.raises(UserError, match=message):
        find_benchmark(tmp_path / "b.yaml")
