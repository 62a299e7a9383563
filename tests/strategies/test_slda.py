import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ImageSet, ImageShape, apply, create_strategy, load_benchmark
from clgen_strategies import patch_features
from clgen_strategies.packed_factor import PackedFactor
from clgen_strategies.patch_features import PatchFeatures, PatchSettings
from clgen_strategies.slda import Directions
from tests.support import coded_benchmark, smoke, trained


@pytest.mark.parametrize("step", [2, [1, 5], 6])
def test_streaming_gives_the_discriminant_of_all_the_images_at_once(step):
    benchmark = coded_benchmark(train=[30, 9, 24, 40, 24, 24], step=step)
    strategy = trained("slda", benchmark, cells=2, shrinkage=0.1, directions=0, covariance_bits=16)
    data, test = benchmark.train_images(range(6)), benchmark.test_images(range(6))
    points, queries = (apply(strategy.model.features, images).double() for images in (data, test))
    means = torch.stack([points[data.labels == label].mean(0) for label in range(6)])
    covariance = (points - means[data.labels]).T.cov(correction=0)
    covariance += 0.1 * covariance.diagonal().mean() * torch.eye(len(covariance))
    gaps = queries[:, None] - means
    expected = -(gaps @ covariance.inverse() * gaps).sum(2) / 2
    expected, found = (scores - scores.mean(1, keepdim=True) for scores in (expected, strategy.score_classes(test, 6)))
    assert (found - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize("images", [1, 3])
def test_a_class_of_identical_or_single_images_still_gets_finite_scores(images):
    benchmark = coded_benchmark(train=images)
    strategy, data = smoke("slda", benchmark), benchmark.train_images(range(2))
    data.images.zero_()
    strategy.model.learn(data)
    assert strategy.model(data.floats()).isfinite().all()


@given(st.integers(0, 100), st.integers(1, 3))
def test_directions_give_each_class_the_likelihood_of_its_widened_covariance(seed, count):
    torch.manual_seed(seed)
    first, last = (torch.linalg.cholesky(torch.randn(4, 30).cov()) for _ in range(2))
    classes = [torch.randn(40, 4) @ torch.randn(4, 4) for _ in range(3)]
    directions = Directions(4, count, widening=0.3)
    directions.learn(classes[:2], torch.zeros(4, 4), first)
    directions.learn(classes[2:], first, last)
    means, queries, shared = torch.randn(3, 4), torch.randn(5, 4), last @ last.T
    for label, factor in enumerate([first, first, last]):
        whitened = classes[label] @ factor.inverse().T
        variances, axes = torch.linalg.eigh(whitened.T @ whitened / 40)
        widest = factor @ (axes * variances.clamp(min=0).sqrt())[:, -count:]
        own, usual = (
            torch.distributions.MultivariateNormal(means[label], covariance, validate_args=False).log_prob(queries)
            for covariance in (shared + 0.3 * widest @ widest.T, shared)
        )
        torch.testing.assert_close(directions(queries, means)[:, label], own - usual, atol=0.03, rtol=0.01)


@given(st.integers(0, 100), st.integers(1, 300))
def test_a_packed_factor_whitens_nearly_as_the_exact_one_does(seed, size):
    torch.manual_seed(seed)
    exact = torch.linalg.cholesky(torch.randn(size, 3 * size).cov().view(size, size))
    packed = PackedFactor(size)
    packed.keep(exact)
    assert torch.linalg.matrix_norm(exact.inverse() @ packed.unpacked() - torch.eye(size), 2) < 0.02


def test_k_means_finds_lines_whatever_the_sign_of_their_points():
    torch.manual_seed(0)
    points = torch.eye(3).repeat(50, 1) * torch.randn(150, 1).sign() + 0.05 * torch.randn(150, 3)
    centres = patch_features._k_means(points, torch.eye(3) + 0.3, rounds=3)
    assert centres.diagonal().abs().min() > 0.999


@given(st.sampled_from([1, 3]), st.integers(8, 70), st.integers(8, 70))
def test_with_flip_an_image_of_any_size_has_the_features_of_its_mirror_image(channels, height, width):
    torch.manual_seed(0)
    settings = PatchSettings(filters=3, patch=5, rounds=1, threshold=0.5, deep_filters=2, components=20, flip=True)
    data = ImageSet(torch.randint(256, (6, channels, height, width), dtype=torch.uint8), torch.zeros(6).long())
    features = PatchFeatures(ImageShape(channels, height, width), settings)
    features.fit(data)
    assert features(data.floats()).std(0).count_nonzero() == 20
    torch.testing.assert_close(features(data.floats()), features(data.floats().flip(3)), atol=1e-3, rtol=1e-3)


def test_it_mirrors_only_where_the_benchmark_allows_it(fmnist):
    fashion = load_benchmark(fmnist, images_per_class=2)
    flips = [create_strategy("slda", each, profile="smoke").settings.flip for each in (fashion, coded_benchmark())]
    assert flips == [True, False]
