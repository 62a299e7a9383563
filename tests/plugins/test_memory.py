"""A fixed total of stored images, and the crop and flip."""

import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ExemplarMemory, Reservoir, Settings
from clgen_bench.config.layers import configure
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.images import to_floats
from clgen_bench.learners.augmentation import cropped, flipped
from clgen_bench.runs.plan import profile_of
from tests.support import class_of, coded_benchmark, smoke, trained


def filled(size, batches):
    """Image n is of the grey level n, and has the label n and the score n for each batch so far."""
    reservoir = Reservoir(size)
    for classes, numbers in enumerate(torch.arange(sum(batches)).split(batches), 1):
        images = to_floats(numbers.byte().view(-1, 1, 1, 1))
        reservoir.offer(images, numbers, numbers[:, None].expand(-1, classes))
    return reservoir


@given(st.integers(1, 12), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_a_reservoir_keeps_each_image_with_its_label_and_scores(size, batches):
    reservoir = filled(size, batches)
    labels = reservoir.labels
    assert len(labels.unique()) == len(labels) == min(size, sum(batches))
    assert reservoir.images.flatten().tolist() == labels.tolist() == reservoir.scores[:, 0].tolist()
    known = torch.arange(1, len(batches) + 1).repeat_interleave(torch.tensor(batches))
    assert torch.equal(reservoir.scores.isfinite().sum(1), known[labels])


def test_every_image_is_as_likely_to_stay():
    random.seed(0)
    kept = torch.cat([filled(2, [3, 3]).labels for _ in range(1500)]).bincount() / 1500
    assert kept.tolist() == pytest.approx([1 / 3] * 6, abs=0.04)


@pytest.mark.parametrize("name", ["icarl", "introgan", "intronet", "esgr"])
def test_the_classes_share_the_memory(name):
    benchmark = coded_benchmark(train=8)
    strategy = smoke(name, benchmark, memory=13, iterations=1, batch_size=4)
    (memory,) = [plugin for plugin in strategy.plugins if isinstance(plugin, ExemplarMemory)]
    for experience, counts in zip(benchmark.train_stream, [[6] * 2, [3] * 4, [2] * 6], strict=True):
        strategy.train(experience)
        assert memory.data.labels.bincount().tolist() == counts


@pytest.mark.parametrize("name", ["er", "derpp"])
def test_their_reservoir_holds_real_images_of_all_experiences(name):
    benchmark = coded_benchmark()
    data = trained(name, benchmark, memory=30, noise=0.3, crop=4).memory.data
    assert len(data) == 30 and set((data.labels // 2).tolist()) == {0, 1, 2}
    assert torch.equal(class_of(data.images), data.labels)


def test_a_crop_is_any_window_of_the_image_in_its_black_border():
    torch.manual_seed(0)
    image = torch.rand(2, 3, 4)
    bordered = torch.nn.functional.pad(image, (2,) * 4, value=-1)
    windows = {bordered[:, y : y + 3, x : x + 4].numpy().tobytes() for y in range(5) for x in range(5)}
    assert {each.numpy().tobytes() for each in cropped(image.expand(300, -1, -1, -1), 2)} == windows


def test_half_of_the_images_are_mirrored_from_left_to_right():
    torch.manual_seed(0)
    images = torch.rand(400, 1, 2, 3)
    same, mirrored = (
        (flip == each).flatten(1).all(1) for flip in [flipped(images)] for each in (images, images.flip(3))
    )
    assert (same ^ mirrored).all() and 170 < mirrored.sum() < 230


@pytest.mark.parametrize(
    ("benchmark", "profile", "flips"),
    [
        ("cifar10-2cls", "fast", True),
        ("tinyimagenet-20cls", "fast", True),
        ("cifar10-2cls", "paper", False),
        ("svhn-2cls", "fast", False),
        ("fmnist-2cls", "fast", False),
    ],
)
def test_fast_mirrors_larger_images_where_that_keeps_their_class(benchmark, profile, flips):
    class OwnMeaning(Settings):
        flip: float = 0.25

    profile = profile_of(find_benchmark(benchmark), profile)
    assert configure(Settings, {}, profile, {}).settings.flip is flips
    assert configure(OwnMeaning, {}, profile, {}).settings.flip == 0.25


@pytest.mark.parametrize("name", ["finetune", "avalanche:Naive"])
def test_the_settings_reach_the_classifier(name):
    benchmark = coded_benchmark(classes=2)
    benchmark.definition = benchmark.definition.model_copy(update={"mirror": True})
    runs = [trained(name, benchmark, iterations=1, **each) for each in ({}, {"flip": True}, {"crop": 2})]
    assert len({next(each.model.parameters()).sum().item() for each in runs}) == 3
