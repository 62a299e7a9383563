import copy

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from clgen_bench import Backbone, ImageShape, Settings, UserError, run
from clgen_bench.nets import feature_cache
from clgen_bench.nets.chosen import make_generator, make_trunk
from clgen_bench.nets.statistics import untracked
from tests.support import coded_definition, same_tensors, weights_of

SMALL = ImageShape(3, 8, 8)


def backbone(name, shape=SMALL, **settings):
    torch.manual_seed(0)
    return make_trunk(shape, Settings(backbone=name, **settings))


@pytest.mark.parametrize(("name", "weights"), [("resnet18", 11_173_962), ("resnet18-slim", 1_094_750)])
def test_with_ten_classes_the_resnets_have_their_known_sizes(name, weights):
    trunk = backbone(name)
    assert sum(map(torch.numel, trunk.parameters())) + 10 * (trunk.features + 1) == weights


@pytest.mark.parametrize("shape", [ImageShape(1, 8, 8), ImageShape(3, 9, 256)], ids=str)
@pytest.mark.parametrize("name", ["resnet18-slim", "timm:test_resnet", "timm:test_vit"])
def test_chosen_networks_fit_any_size(name, shape):
    generator = make_generator(shape, Settings(generator="resnet", width=1), conditional=False)
    trunk = backbone(name, shape)
    assert trunk(generator(generator.noise(2))).shape == (2, trunk.features)
    assert not trunk.brings_weights and not generator.brings_weights


def test_a_resnet_trains_on_a_single_small_image():
    assert backbone("resnet18-slim")(torch.randn(1, *SMALL)).shape == (1, 160)


def test_a_pretrained_model_gets_images_as_timm_prepares_them():
    shape = ImageShape(1, 160, 160)
    trunk = backbone("timm:resnet18.a1_in1k", shape, pretrained=True, backbone_size=160).eval()
    model, grey = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval(), torch.rand(1, *shape)
    mean, spread = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    torch.testing.assert_close(
        trunk(2 * grey - 1), model((grey.expand(1, 3, -1, -1) - mean) / spread), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "resnet19"}, "resnet18"),
        ({"backbone": "timm:test_resnot"}, "test_resnet"),
        ({"backbone": "timm:test_resnet.nothing"}, "unknown timm model"),
        ({"backbone": "timm:hf-hub:someone/model"}, "unknown timm model"),
        ({"backbone": "timm:test_convnext"}, "cannot take images of this size .* set backbone_size"),
        ({"backbone": "resnet18", "pretrained": True}, "pretrained is for a timm backbone"),
        ({"freeze": True}, "freeze needs another backbone"),
    ],
)
def test_a_wrong_choice_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=message):
        make_trunk(SMALL, Settings(**settings))


def counting(trunk):
    passed = []
    trunk.network.register_forward_pre_hook(lambda _, images: passed.append(int(images[0].flatten(1).any(1).sum())))
    return passed


@pytest.fixture(scope="module")
def frozen():
    return backbone("resnet18-slim", freeze=True)


@given(st.lists(st.lists(st.integers(0, 19), min_size=1, max_size=20), min_size=1, max_size=3))
def test_cached_features_are_the_same_to_the_bit_whatever_came_before(frozen, batches):
    images = torch.randn(20, *SMALL, generator=torch.Generator().manual_seed(0))
    feature_cache._caches.clear()
    found = [frozen(images[rows]) for rows in batches]
    feature_cache._caches.clear()
    whole = frozen(images)
    assert all(torch.equal(features, whole[rows]) for features, rows in zip(found, batches, strict=True))
    torch.testing.assert_close(whole, frozen.network(images))


@pytest.mark.parametrize(("shift", "computed"), [(0, 5), (1, 15)])
def test_frozen_features_are_computed_once_unless_training_changes_the_images(shift, computed):
    trunk, images = backbone("timm:test_resnet", freeze=True, shift=shift), torch.randn(5, *SMALL)
    passed = counting(trunk)
    for _ in range(2):
        trunk(images)
        with torch.no_grad():
            trunk(images.flip(0))
    assert sum(passed) == computed


@pytest.mark.parametrize("strategy", ["slda", "er", "avalanche:Naive"])
def test_a_run_computes_no_frozen_features_twice(strategy, monkeypatch):
    seen, computed = [], feature_cache._computed

    def recording(network, images):
        if not is_in_torch_dispatch_mode():  # counting FLOPs bypasses the cache
            seen.extend(image.tobytes() for image in images.numpy())
        return computed(network, images)

    monkeypatch.setattr(feature_cache, "_computed", recording)
    settings = {"backbone": "timm:test_resnet", "freeze": True, "average": 0.9}
    run(coded_definition(), strategy, profile="smoke", settings=settings, device="cpu")
    assert len(seen) == len(set(seen)) >= 6 * 8


def test_the_cache_follows_new_weights_and_has_a_limit(monkeypatch):
    trunk, images = backbone("timm:test_resnet", freeze=True), torch.randn(5, *SMALL)
    monkeypatch.setattr(feature_cache, "_MOST_BYTES", 3 * 4 * trunk.features)
    before = trunk(images)
    assert len(feature_cache._caches[trunk.network].known) == 3
    trunk.start_again()
    assert not torch.isclose(trunk(images), before).all(1).any()


def test_gradients_reach_a_generator_through_a_frozen_backbone(frozen):
    images = torch.randn(2, *SMALL, requires_grad=True)
    assert torch.autograd.grad(frozen(images).sum(), images)[0].any()


def test_a_copy_shares_a_backbone_only_if_it_is_frozen(frozen):
    trunk = backbone("timm:test_resnet")
    twin = copy.deepcopy(trunk)
    assert copy.deepcopy(frozen) is frozen
    assert isinstance(twin, Backbone) and not set(twin.parameters()) & set(trunk.parameters())


@pytest.mark.parametrize("name", ["resnet18-slim", "timm:test_efficientnet"])
def test_fakes_leave_no_mark_on_batch_norm(name):
    trunk, fakes = backbone(name), torch.randn(4, *SMALL)
    before = weights_of(trunk)
    features = untracked(trunk, fakes)
    assert same_tensors(weights_of(trunk), before)
    assert torch.equal(trunk(fakes), features)
    assert not same_tensors(weights_of(trunk), before)
