import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ImageSet, ImageShape, apply, create_strategy, load_benchmark
from clgen_bench.learners.stand_in import stand_in
from clgen_strategies import painter
from clgen_strategies.denoiser import Denoiser, DenoiserSettings
from clgen_strategies.introgan_plus import orthogonalised
from tests.support import coded_benchmark, same_tensors, trained, weights_of

CPU = torch.device("cpu")
DRAWERS = ["painter", "denoiser"]


def test_its_classifier_is_that_of_slda():
    benchmark = coded_benchmark()
    plus, alone = (trained(name, benchmark).model for name in ("introgan-plus", "slda"))
    assert same_tensors(weights_of(plus), weights_of(alone))


@pytest.mark.parametrize("drawer", DRAWERS)
def test_later_experiences_change_neither_the_features_nor_what_old_classes_draw(drawer):
    benchmark = coded_benchmark()
    strategy = trained("introgan-plus", benchmark, experiences=1, drawer=drawer)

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


def test_a_painter_learns_which_images_go_with_which_label(fmnist):
    benchmark = load_benchmark(fmnist, images_per_class=100)
    strategy = trained("introgan-plus", benchmark, 1, iterations=150, hidden=24, lr=5e-3, decay=0.6, bits=32)
    data = benchmark.test_images(range(2))

    def loss(labels):
        torch.manual_seed(0)
        return strategy.painters[0].loss(data.floats(), labels)

    assert loss(data.labels) < loss(1 - data.labels) - 0.02


@pytest.mark.parametrize("warm", [True, False])
def test_a_warm_painter_starts_from_the_one_before(warm):
    first, second = trained("introgan-plus", coded_benchmark(classes=5, step=[2, 3]), lr=1e-9, warm_start=warm).painters
    assert torch.allclose(*(each.weights()["fine.first.weight"] for each in (first, second)), atol=1e-5) == warm


def test_a_denoiser_draws_the_class_that_is_asked_for(fmnist):
    benchmark = load_benchmark(fmnist, class_order=["Trouser", "Sneaker"], images_per_class=100)
    settings = {"drawer": "denoiser", "channels": 4, "sampling_steps": 6, "iterations": 150, "lr": 3e-3, "bits": 8}
    strategy, labels = trained("introgan-plus", benchmark, **settings), torch.arange(2).repeat(20)
    drawn = ImageSet(strategy.draw_bytes(labels, benchmark.shape), labels).floats().flatten(1)
    means = torch.stack([benchmark.test_images(range(label, label + 1)).floats().mean(0) for label in range(2)])
    assert (torch.cdist(drawn, means.flatten(1)).argmin(1) == labels).float().mean() > 0.85


@pytest.mark.parametrize("steps", [8, 40])
def test_with_an_exact_denoiser_the_sampler_draws_the_datas_distribution(steps):
    torch.manual_seed(0)
    denoiser = Denoiser(ImageShape(1, 8, 8), range(1), DenoiserSettings(channels=1, sampling_steps=steps))
    denoiser.denoised = lambda noisy, noise, _: (0.2 * noise[0] ** 2 + 0.2**2 * noisy) / (0.2**2 + noise[0] ** 2)
    drawn = denoiser(torch.zeros(200).long())
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.2, 0.2), abs=0.6 / steps)


@given(st.sampled_from([1, 3]), st.integers(8, 100), st.integers(8, 100), st.sampled_from([8, 16]))
def test_a_denoiser_takes_any_size_and_keeps_its_weights_in_few_bits(channels, height, width, bits):
    torch.manual_seed(0)
    shape, labels = ImageShape(channels, height, width), torch.tensor([3, 4])
    denoiser = Denoiser(shape, range(3, 5), DenoiserSettings(channels=2, sampling_steps=2))
    assert denoiser.loss(torch.rand(2, *shape), labels).isfinite()
    before = denoiser.weights()
    denoiser.freeze(bits)
    assert denoiser.draw(labels).shape == (2, *shape)
    assert {weight.itemsize for weight in denoiser.matrices()} == {bits // 8}
    for name, weight in denoiser.weights().items():
        assert (weight - before[name]).abs().max() <= 1.1 * before[name].abs().max() / 2**bits


@pytest.mark.parametrize(("shape", "most"), [((1, 28, 28), 9.73), ((3, 32, 32), 10.51)])
def test_ten_classes_fit_in_the_papers_memory_without_any_image(shape, most):
    benchmark = stand_in(shape, [2] * 5, per_class=4)
    strategy = create_strategy("introgan-plus", benchmark, device="cpu")
    strategy.go_through(benchmark.train_stream)
    tensors = strategy.export_state().tensors.values()
    assert 8 < sum(tensor.nbytes for tensor in tensors) / 2**20 <= most
    assert torch.uint8 not in {tensor.dtype for tensor in tensors}


def test_a_class_adds_about_a_byte_a_value_to_a_frozen_denoiser():
    def size(classes):
        drawer = Denoiser(ImageShape(3, 32, 32), range(classes), DenoiserSettings())
        drawer.freeze(8)
        return sum(tensor.nbytes for tensor in drawer.state_dict().values())

    assert size(3) - size(2) < 1.1 * 4 * 4 * 96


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
