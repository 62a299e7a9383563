from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ImageSet, UserError, load_benchmark
from clgen_bench.data.images import shifted, to_bytes, to_floats
from clgen_bench.data.stream import training_images
from tests.support import class_of, coded_benchmark, coded_definition


def test_labels_follow_the_order_and_avalanche_sees_the_same_images():
    benchmark = coded_benchmark([7, 2, 9, 0], classes=10)
    assert benchmark.classes == ["hen", "cat", "jay", "ant"]
    for experience in benchmark.train_stream:
        fast, slow = training_images(experience), ImageSet.of(experience.dataset)
        for data in (fast, slow):
            assert torch.equal(class_of(data.images), torch.tensor([7, 2, 9, 0])[data.labels])
        assert sorted(fast.images.flatten(1).tolist()) == sorted(slow.images.flatten(1).tolist())


def test_an_experience_whose_dataset_was_replaced_is_read_as_it_is():
    experience = coded_benchmark().train_stream[1]
    experience.dataset = experience.dataset.subset(range(5))
    assert len(training_images(experience)) == 5


def test_making_streams_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    coded_benchmark()
    assert torch.equal(torch.get_rng_state(), before)


def test_validation_images_come_out_of_the_training_images():
    def images(data):
        return {image.numpy().tobytes() for image in data.images}

    definition, every = coded_definition(train=30), range(6)
    test, validation = load_benchmark(definition), load_benchmark(definition, split="validation")
    held, rest = images(validation.test_images(every)), images(validation.train_images(every))
    assert (len(held), len(rest)) == (18, 162)
    assert held | rest == images(test.train_images(every))


def test_bytes_survive_the_trip_through_floats():
    values = torch.arange(256, dtype=torch.uint8).view(1, 1, 16, 16)
    assert to_floats(values).aminmax() == (-1, 1)
    assert torch.equal(to_bytes(to_floats(values)), values)


@pytest.mark.parametrize("value", [1.5, 255.0, float("nan")])
def test_floats_outside_the_range_are_an_error(value):
    with pytest.raises(UserError, match=r"must lie in \[-1, 1\]"):
        to_bytes(torch.full((1, 1, 2, 2), value))


@given(st.integers(1, 30), st.integers(1, 40))
def test_batches_are_full_and_use_every_image_equally(count, size):
    data = ImageSet(torch.zeros(count, 1, 1, 1, dtype=torch.uint8), torch.arange(count))
    labels = torch.stack([labels for _, labels in islice(data.batches(size, seed=0), count)])
    assert labels.flatten().bincount().tolist() == [size] * count


@given(st.integers(0, 3))
def test_a_shift_moves_each_image_by_at_most_so_many_pixels(pixels):
    images = torch.zeros(400, 3, 9, 9)
    images[:, :, 4, 4] = 1
    torch.manual_seed(0)
    places = shifted(images, pixels)[:, 2].nonzero()[:, 1:] - 4
    assert (len(places), places.min(), places.max()) == (400, -pixels, pixels)
