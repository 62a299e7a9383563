"""That the methods learn at each design of the networks, and keep what they have learnt."""

import numpy as np
import pytest
import torch

from clgen_bench import create_strategy, define_benchmark, load_benchmark


def corners(size, channels):
    """Four classes, each a bright quarter of a noisy image."""

    def split(seed, per_class):
        labels = np.arange(4).repeat(per_class)
        quarters = np.eye(4)[labels].reshape(-1, 1, 2, 2).repeat(size // 2, 2).repeat(size // 2, 3)
        noise = np.random.default_rng(seed).integers(80, size=(len(labels), channels, size, size))
        return (160 * quarters + noise).astype(np.uint8), labels

    return load_benchmark(
        define_benchmark("corners", split(0, 32), split(1, 8), image_size=size, classes_per_experience=2)
    )


def learn(name, benchmark, experiences=2, **settings):
    settings = {"batch_size": 8, "precision": "float32"} | settings
    strategy = create_strategy(name, benchmark, settings=settings, device="cpu")
    strategy.train(benchmark.train_stream[:experiences])
    return strategy


def accuracy(strategy, data):
    return (strategy.score_classes(data, strategy.classes).argmax(1) == data.labels).float().mean().item()


def brightest_quarter(images):
    return torch.nn.functional.adaptive_avg_pool2d(images.float(), 2).mean(1).flatten(1).argmax(1)


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("name", ["er", "icarl", "intronet"])
def test_classifiers_learn_and_keep_colour_images(name, size):
    benchmark = corners(size, 3)
    strategy = learn(name, benchmark, iterations=15, width=2, lr=3e-3, exemplars=2)
    assert accuracy(strategy, benchmark.test_images(range(4))) > 0.9


@pytest.mark.parametrize(
    ("name", "size", "settings"),
    [
        ("introgan", 32, {"width": 8, "alpha": 3}),
        ("introgan", 64, {"width": 4, "alpha": 1, "iterations": 120, "feature_gain": 20}),
        ("mergan-jtr", 32, {"width": 8, "alpha": 3}),
        ("mergan-jtr", 64, {"width": 4, "alpha": 3, "iterations": 120, "noise": 0.3}),
    ],
)
def test_generators_learn_to_draw_each_class_in_colour(name, size, settings):
    benchmark = corners(size, 3)
    strategy = learn(name, benchmark, 1, **{"iterations": 150, "generator_lr": 1e-2} | settings)
    labels = torch.arange(2).repeat(16)
    assert accuracy(strategy, benchmark.test_images(range(2))) > 0.9
    assert (brightest_quarter(strategy.draw_bytes(labels, benchmark.shape)) == labels).float().mean() > 0.8


def test_without_replay_the_old_corners_are_lost():
    benchmark = corners(8, 1)
    assert accuracy(learn("finetune", benchmark, iterations=100, width=8), benchmark.test_images(range(2))) <= 0.5


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("esgr", {"exemplars": 1}),
        ("dgm", {"generator_lr": 2e-3}),
        ("ddgr", {"unet_width": 8, "sampling_steps": 5, "replay_images": 16}),
        ("mergan-ra", {"iterations": 250, "alignment": 1, "alpha": 3, "generator_lr": 3e-3}),
    ],
)
def test_it_still_classifies_and_draws_the_old_classes(name, settings):
    benchmark = corners(8, 1)
    strategy = learn(name, benchmark, **{"iterations": 100, "width": 8} | settings)
    labels = torch.arange(2).repeat(16)
    assert accuracy(strategy, benchmark.test_images(range(2))) > 0.9
    assert accuracy(strategy, benchmark.test_images(range(2, 4))) > 0.9
    assert (brightest_quarter(strategy.draw_bytes(labels, benchmark.shape)) == labels).float().mean() > 0.8
