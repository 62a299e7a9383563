"""What copies, fidelity and CAS must find on Fashion-MNIST."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

from clgen_bench import FidSettings, ImageSet, load_benchmark
from clgen_bench.metrics.copies import CopyDetector
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.scorer import DEFAULT
from clgen_bench.store.rows import mean_at
from tests.support import ROOT

EVERY_CLASS = range(10)


@pytest.fixture(scope="module")
def benchmark(fmnist):
    return load_benchmark(fmnist, images_per_class=1000)


@pytest.fixture(scope="module")
def detector(benchmark):
    return CopyDetector(benchmark.train_images(EVERY_CLASS).images)


def flagged(detector, images):
    return 100 * float(detector.is_copy(images).float().mean())


def noisy(images):
    """By 0.05 of the whole range, which is 0.1 where pixels lie in [-1, 1]."""
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    return (images + 0.05 * 255 * noise).round().clamp(0, 255).byte()


@pytest.mark.parametrize(
    ("alter", "least"),
    [
        (torch.clone, 95),
        (lambda images: images.roll((1, -1), (2, 3)), 80),
        (lambda images: images.flip(3), 80),
        (noisy, 80),
    ],
    ids=["stored", "shifted", "mirrored", "noisy"],
)
def test_stored_images_are_copies(benchmark, detector, alter, least):
    assert flagged(detector, alter(benchmark.train_images(EVERY_CLASS).images[::50])) >= least


def test_held_out_real_images_are_not(benchmark, detector):
    assert flagged(detector, benchmark.test_images(EVERY_CLASS).images[::10]) <= 5


@pytest.mark.parametrize("strategy", ["introgan", "mergan-jtr", "dgr"])
def test_the_samples_of_our_gans_are_not(detector, strategy):
    file = ROOT / f"results/reference/fmnist-2cls/{strategy}/fast-order1-seed0/samples/experience-5.png"
    grid = pil_to_tensor(Image.open(file))
    assert flagged(detector, grid.view(10, 28, 10, 28).transpose(1, 2).reshape(100, 1, 28, 28)) <= 5


@given(st.integers(3, 40), st.sampled_from([1, 3]), st.integers(-1, 1), st.integers(-1, 1), st.booleans())
def test_any_original_is_found_however_few_and_however_often_it_repeats(count, channels, down, across, repeats):
    torch.manual_seed(count)
    originals = torch.randint(256, (count, channels, 16, 16), dtype=torch.uint8).repeat(12 if repeats else 1, 1, 1, 1)
    assert CopyDetector(originals).is_copy(originals[:3].flip(3).roll((down, across), (2, 3))).all()


@pytest.fixture(scope="module")
def scores_of(fmnist):
    small = load_benchmark(fmnist, images_per_class=100)
    meter = ImageMeter(small, FidSettings(samples=50), torch.device("cpu"))
    meter._facts = lambda *_: {}  # the floors take most of the time

    def measure(drawn):
        rows = [each.at(5, 0) for each in meter.measure(drawn, 5, 0, DEFAULT[1:])]
        return {
            each.name: mean_at((row for row in rows if row.metric == each.name), 5, meter.variant) for each in DEFAULT
        }

    return measure


@pytest.fixture(scope="module")
def new_images(fmnist):
    """50 of each class that the meter has neither fitted on nor tests on."""
    known = load_benchmark(fmnist, images_per_class=100).train_images(EVERY_CLASS).images.flatten(1).numpy()
    known, whole = set(map(bytes, known)), load_benchmark(fmnist, images_per_class=200).train_images(EVERY_CLASS)
    new = whole[torch.tensor([bytes(image) not in known for image in whole.images.flatten(1).numpy()])]
    return ImageSet.join(new.of_class(label)[:50] for label in EVERY_CLASS)


def test_real_images_reach_the_ceiling_and_one_image_a_class_stays_far_below(scores_of, new_images):
    real = scores_of(new_images)
    repeated = scores_of(new_images[::50].repeated(20))
    assert real["fidelity"] > 70
    assert real["cas"] == pytest.approx(real["cas_ceiling"], abs=7)
    assert repeated["cas_ceiling"] == real["cas_ceiling"]
    assert repeated["cas"] < real["cas"] - 20


def test_a_generator_that_ignores_labels_is_at_chance(scores_of, new_images):
    shuffle = torch.randperm(len(new_images), generator=torch.Generator().manual_seed(0))
    scores = scores_of(ImageSet(new_images.images[shuffle], new_images.labels))
    assert scores["fidelity"] == pytest.approx(10, abs=4)
    assert scores["cas"] == pytest.approx(10, abs=5)
