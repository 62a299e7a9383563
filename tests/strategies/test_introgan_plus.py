import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ImageShape, apply, create_strategy, load_benchmark
from clgen_bench.learners.stand_in import stand_in
from clgen_strategies import painter
from clgen_strategies.introgan_plus import orthogonalised
from tests.support import coded_benchmark, same_tensors, smoke, trained, weights_of

CPU = torch.device("cpu")


@pytest.mark.parametrize("step", [2, [1, 5], 6])
def test_streaming_gives_the_discriminant_of_all_the_images_at_once(step):
    benchmark = coded_benchmark(train=[30, 9, 24, 40, 24, 24], step=step)
    strategy = trained("slda", benchmark, cells=2, shrinkage=0.1)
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


def test_its_classifier_is_that_of_slda():
    benchmark = coded_benchmark()
    plus, alone = (trained(name, benchmark).model for name in ("introgan-plus", "slda"))
    assert same_tensors(weights_of(plus), weights_of(alone))


def test_later_experiences_change_neither_the_features_nor_what_old_classes_draw():
    benchmark = coded_benchmark()
    strategy = trained("introgan-plus", benchmark, experiences=1)

    def behaviour():
        torch.manual_seed(0)
        images = strategy.draw_bytes(torch.tensor([1, 0, 1]), benchmark.shape)
        return {"images": images, "features": apply(strategy.model.features, benchmark.test_images(range(6)))}

    before = behaviour()
    strategy.train(benchmark.train_stream[1:])
    assert same_tensors(before, behaviour())


def test_a_label_draws_with_its_own_painter_and_its_own_row():
    benchmark = coded_benchmark(step=[1, 3, 2])
    strategy, seen = trained("introgan-plus", benchmark), []
    for index, each in enumerate(strategy.painters):
        each.fine.draw = lambda _, rows, __, index=index: (index / 10 + rows / 100).view(-1, 1, 1, 1)
        each.coarse.draw = lambda _, rows, __: seen.append(rows.tolist())
    drawn = strategy.draw(torch.tensor([5, 0, 3, 1, 4, 2]))
    assert drawn[:, 0, 0, 0].tolist() == pytest.approx([0.21, 0, 0.12, 0.1, 0.2, 0.11])
    assert seen == [[0], [2, 0, 1], [1, 0]]


def test_a_painter_learns_which_images_go_with_which_label():
    benchmark = load_benchmark("fmnist-2cls", images_per_class=100)
    strategy = trained("introgan-plus", benchmark, 1, iterations=150, hidden=24, lr=5e-3, decay=0.6)
    data = benchmark.test_images(range(2))

    def loss(labels):
        torch.manual_seed(0)
        return strategy.painters[0].loss(data.floats(), labels)

    assert loss(data.labels) < loss(1 - data.labels) - 0.02


@pytest.mark.parametrize("warm", [True, False])
def test_a_warm_painter_starts_from_the_one_before(warm):
    first, second = trained("introgan-plus", coded_benchmark(classes=5, step=[2, 3]), lr=1e-9, warm_start=warm).painters
    assert torch.allclose(first.fine.first.weight, second.fine.first.weight, atol=1e-6) == warm


@pytest.mark.parametrize("profile", ["fast", "paper"])
def test_ten_classes_fit_in_the_papers_memory_without_any_image(profile):
    strategy = create_strategy("introgan-plus", coded_benchmark(), profile=profile, device="cpu")
    strategy.go_through(stand_in(strategy.shape, [2] * 5, per_class=24).train_stream)
    tensors = strategy.export_state().tensors.values()
    assert 9 < sum(tensor.nbytes for tensor in tensors) / 2**20 <= 9.73
    assert torch.uint8 not in {tensor.dtype for tensor in tensors}


@given(st.sampled_from([1, 3]), st.sampled_from([4, 8, 12]), st.integers(1, 6), st.booleans())
def test_a_value_sees_only_what_is_drawn_before_it(channels, size, radius, guided):
    layout, values = painter.Layout(ImageShape(channels, size, size), radius, guided), channels * size**2
    waves, known = painter._waves(layout, CPU), torch.arange(2 * values + 1) >= values
    assert torch.equal(torch.cat(waves).sort().values, torch.arange(values))
    for places in waves:
        assert known[painter._contexts(layout, CPU)[places]].all()
        known[places] = True


@given(st.integers(0, 100))
def test_the_chances_of_a_pixels_256_values_sum_to_one(seed):
    torch.manual_seed(seed)
    brush = painter.Brush(painter.Layout(ImageShape(1, 1, 1), 1, guided=False), classes=1, hidden=4, depth=1)
    torch.nn.init.normal_(brush.last.weight)
    values, label = torch.arange(256).view(256, 1, 1, 1, 1) / 127.5 - 1, torch.tensor([0])
    with torch.no_grad():
        assert sum((-brush.loss(value, None, label, 1)).exp() for value in values) == pytest.approx(1, abs=1e-3)


def test_orthogonalising_keeps_the_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(4, 9), full_matrices=False)
    sizes = left.T @ orthogonalised(left * torch.tensor([20.0, 8, 2, 1]) @ right) @ right.T
    torch.testing.assert_close(sizes, sizes.diagonal().diag(), atol=1e-4, rtol=0)
    assert 0.6 < sizes.diagonal().min() < sizes.diagonal().max() < 1.25
