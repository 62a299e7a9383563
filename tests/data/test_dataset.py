import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import UserError, define_benchmark
from clgen_bench.config.protocol import Protocol
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.dataset import Dataset, Split
from tests.support import coded_pair, write_benchmark


def define(train, test=None):
    return define_benchmark("mine", train, test, image_size=28, classes_per_experience=2).load()


@given(*[st.lists(st.integers(0, 9), min_size=1)] * 2)
def test_every_test_image_that_is_also_a_training_image_counts_once(train, test):
    splits = (Split(np.array(each, np.uint8).reshape(-1, 1, 1, 1), np.zeros(len(each), int)) for each in (train, test))
    assert Dataset(("a",), *splits).test_copies() == sum(image in train for image in test)


def test_some_copies_are_counted_and_mostly_copies_is_refused(tmp_path):
    (images, labels), (others, _) = coded_pair([10, 10]), coded_pair([10, 10], seed=1)
    others[:10] = images[:10]
    assert define((images, labels), (others, labels)).test_copies() == 10
    others[10] = images[0]
    with pytest.raises(UserError, match="11 of the 20 test images are copies"):
        define((images, labels), (others, labels))
    with pytest.raises(UserError, match="held-out images are copies of training images; remove the duplicates"):
        define((images.repeat(3, 0), labels.repeat(3)))
    file = write_benchmark(tmp_path)
    np.savez(tmp_path / "tiny.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    with pytest.raises(UserError, match="20 of the 20 test images are copies"):
        find_benchmark(file).load()


def test_a_held_out_fifth_is_known_as_such_also_from_the_cache(tmp_path):
    file = write_benchmark(tmp_path)
    assert not find_benchmark(file).load().held_out
    images, labels = coded_pair([10, 10])
    np.savez(tmp_path / "tiny.npz", x_train=images, y_train=labels)
    decoded, cached = (find_benchmark(file).load() for _ in range(2))
    assert decoded.held_out and cached.held_out
    assert cached.under(Protocol(images_per_class=2)).held_out
    assert not cached.under(Protocol(split="validation")).held_out
