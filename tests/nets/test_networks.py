import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from clgen_bench import ClassRows, Generator, ImageShape, Trunk, create_strategy
from clgen_bench.learners.stand_in import stand_in
from clgen_bench.nets import cpu, patches
from clgen_bench.nets.layers import DownConv, SmoothUpConv, UpConv
from clgen_bench.runs.methods import find_strategy


def paper_parameters(name, size):
    cls = find_strategy(name).cls
    strategy = cls(shape=ImageShape(1 if size == 28 else 3, size, size), settings=cls.Settings())
    for module in strategy.modules():
        if isinstance(module, ClassRows):
            module.grow(30 if size == 64 else 10)
    return sum(weight.numel() for module in strategy.modules() for weight in module.parameters(recurse=False))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("introgan", (9.58, 9.92, 121.82)),
        ("mergan-jtr", (9.73, 10.07, 122.29)),
        ("dgr", (13.49, 13.97, 196.19)),
        ("finetune", (4.07, 4.08, 75.01)),
    ],
)
def test_paper_networks_have_the_published_sizes(name, sizes):
    found = [4 * paper_parameters(name, size) / 2**20 for size in (28, 32, 64)]
    assert found == pytest.approx(sizes, abs=0.011)


def test_introgan_has_the_published_number_of_parameters():
    assert paper_parameters("introgan", 28) == 2_510_594


@given(st.integers(1, 5), st.integers(1, 6), st.integers(2, 9), st.booleans())
def test_thin_convolutions_equal_the_plain_ones(thin, wide, size, odd):
    torch.manual_seed(0)
    down, up = DownConv(thin, wide).double(), UpConv(wide, thin, odd).double()
    for layer in (down, up):
        torch.nn.init.normal_(layer.bias)
    fine, coarse = torch.randn(2, thin, size, size).double(), torch.randn(2, wide, size, size).double()
    torch.testing.assert_close(down(fine), F.conv2d(fine, down.weight, down.bias, 2, 2))
    torch.testing.assert_close(up(coarse), F.conv_transpose2d(coarse, up.weight, up.bias, 2, 2, int(not odd)))


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, cpu.LARGEST))
def test_winograds_convolutions_equal_the_plain_ones(fine, coarse, size):
    torch.manual_seed(0)
    images, kernel = torch.randn(2, fine, size, size), torch.randn(coarse, fine, 5, 5)
    halved = F.conv2d(images, kernel, None, 2, 2)
    doubled = F.conv_transpose2d(halved, kernel, None, 2, 2, 1 - size % 2)
    for ours, plain in ((cpu.halved(images, kernel), halved), (cpu.doubled(halved, kernel, size), doubled)):
        assert ours.shape == plain.shape
        assert (ours - plain).norm() < 5e-5 * plain.norm()


@given(st.integers(1, 3), st.integers(1, 5), st.integers(1, 3), st.integers(1, 9), st.integers(1, 9))
def test_products_with_patches_equal_the_plain_convolutions_to_the_second_derivative(count, fine, coarse, high, wide):
    def derivatives(layer, *inputs):
        output = layer(*inputs).float().relu_()
        first = torch.autograd.grad(output.square().sum(), inputs, create_graph=True)
        return output, *first, *torch.autograd.grad(first[0].square().sum(), inputs)

    def positive(*shape):  # so that nothing cancels, and each value can be compared by itself
        return torch.rand(shape).add(0.1).pow(3).requires_grad_()

    torch.manual_seed(0)
    kernel, extra = positive(coarse, fine, 5, 5), (1 - high % 2, 1 - wide % 2)
    down = positive(count, fine, high, wide), kernel, positive(coarse)
    up = positive(count, coarse, (high + 1) // 2, (wide + 1) // 2), kernel, positive(fine)
    for ours, plain, inputs in (
        (patches.halved, partial(F.conv2d, stride=2, padding=2), down),
        (
            partial(patches.doubled, height=high, width=wide),
            partial(F.conv_transpose2d, stride=2, padding=2, output_padding=extra),
            up,
        ),
    ):
        found = derivatives(torch.autocast("cpu", torch.bfloat16)(ours), *inputs)
        torch.testing.assert_close(found, derivatives(plain, *inputs), rtol=0.06, atol=0)


def test_a_trunk_in_bfloat16_works_under_torch_func():
    torch.manual_seed(0)
    trunk, images = Trunk(ImageShape(1, 8, 8), 4), torch.randn(2, 1, 8, 8, requires_grad=True)
    energy = torch.autocast("cpu", torch.bfloat16)(lambda images: trunk(images).square().sum())
    (usual,) = torch.autograd.grad(energy(images), images)
    assert (torch.func.grad(energy)(images) - usual).norm() < 0.05 * usual.norm()


@pytest.mark.parametrize("size", [28, 32])
def test_wide_networks_give_the_same_with_and_without_winograd(size, monkeypatch):
    torch.manual_seed(0)
    shape = ImageShape(3, size, size)
    networks = torch.nn.Sequential(Generator(shape, 64, conditional=False), Trunk(shape, 64))
    for name, weight in networks.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    noise = networks[0].noise(3)
    monkeypatch.setattr(cpu, "_QUICK_PRODUCTS", True)
    quick = networks(noise)
    monkeypatch.setattr(cpu, "LARGEST", 0)
    assert 0 < (networks(noise) - quick).norm() < 5e-5 * quick.norm()


@given(st.sampled_from([1, 3]), st.integers(8, 256) | st.integers(8, 48), st.integers(8, 256) | st.integers(8, 48))
def test_networks_fit_any_height_and_width(channels, height, width):
    shape = ImageShape(channels, height, width)
    generator, trunk = Generator(shape, 1, conditional=False), Trunk(shape, 1)
    images = generator(generator.noise(2))
    assert images.shape == (2, *shape)
    assert trunk(images).shape == (2, trunk.features)
    assert trunk.features <= 4 * 6 * 6


def test_wide_convolutions_of_oblong_images_equal_the_plain_ones(monkeypatch):
    monkeypatch.setattr(cpu, "_QUICK_PRODUCTS", True)
    layer, images = DownConv(64, 2), torch.randn(1, 64, 5, 8)
    torch.testing.assert_close(layer(images), F.conv2d(images, layer.weight, layer.bias, 2, 2))


@given(st.integers(1, 6), st.integers(1, 6), st.integers(2, 9), st.booleans())
def test_a_smooth_layer_repeats_pixels_and_convolves(inputs, outputs, side, odd):
    layer, images = SmoothUpConv(inputs, outputs, odd), torch.randn(2, inputs, side, side)
    repeated = F.interpolate(images, scale_factor=2)
    wanted = F.conv_transpose2d(repeated, layer.weight / 2, layer.bias)[..., 2:, 2:]
    size = 2 * side - odd
    torch.testing.assert_close(layer(images), wanted[..., :size, :size])


def test_initial_weights_have_the_papers_bounds():
    layer = Trunk(ImageShape(1, 28, 28), 64).layers[2]
    assert layer.weight.abs().max().item() == pytest.approx(math.sqrt(12 / (25 * 64 + 25 * 128 / 4)), rel=1e-3)
    assert not layer.bias.any()


@pytest.mark.parametrize("size", [32, 64])
def test_a_drawn_image_does_not_depend_on_its_batch(size):
    generator = Generator(ImageShape(3, size, size), 2, conditional=False).eval()
    noise = generator.noise(5)
    torch.testing.assert_close(generator(noise)[:1], generator(noise[:1]))


@pytest.mark.parametrize("size", [28, 32, 48, 64, 128])
def test_fast_gives_prototypes_distances_that_gamma_suits(size):
    benchmark = stand_in((3, size, size), [2], per_class=4)
    strategy = create_strategy("intronet", benchmark, device="cpu")
    coarse = torch.rand(8, 3, 4, 4, generator=torch.Generator().manual_seed(0)) * 2 - 1
    features = strategy.model.trunk(F.interpolate(coarse, size, mode="bilinear"))
    assert 1 < strategy.settings.gamma * torch.pdist(features).square().median() < 100
