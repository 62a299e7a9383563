import math
import urllib.error
from pathlib import Path

import pytest
import timm
import torch
import torch_fidelity

from clgen_bench import FidSettings, UserError
from clgen_bench.metrics import extractors
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.metrics.fid import companions, fid, floor
from tests.metrics.inception import Images, randomised, write_untrained_inception
from tests.support import Trap

CPU = torch.device("cpu")


def images(count, seed, high=256):
    return torch.randint(high, (count, 1, 28, 28), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


@pytest.fixture
def extractor(small_fid):
    return Extractor(FidSettings(**small_fid), CPU)


def test_inception_fid_equals_calculate_metrics(tmp_path):
    weights = write_untrained_inception(tmp_path / "inception.pt")
    first, second = images(5, 0), images(6, 1, high=128)
    options = {"feature_extractor_weights_path": weights, "cuda": False, "verbose": False, "save_cpu_ram": True}
    expected = torch_fidelity.calculate_metrics(input1=Images(first), input2=Images(second), fid=True, **options)
    ours = Extractor(FidSettings(extractor="inception", weights=weights), CPU)
    assert expected["frechet_inception_distance"] > 1
    assert fid(ours(first), ours(second)) == pytest.approx(expected["frechet_inception_distance"], rel=1e-4)


@pytest.mark.parametrize("quick", sorted({False, extractors.SUITS_THIS_CPU}))
def test_resnet18_is_timms_network_at_64_pixels(tmp_path, monkeypatch, quick):
    monkeypatch.setattr(extractors, "SUITS_THIS_CPU", quick)
    network = randomised(timm.create_model("resnet18", num_classes=0))
    torch.save(network.state_dict(), tmp_path / "resnet.pt")
    ours = Extractor(FidSettings(weights=str(tmp_path / "resnet.pt")), CPU)
    grey, colour = images(3, 0), images(198, 1).view(66, 3, 28, 28)
    mean, spread = (torch.tensor(each).view(3, 1, 1) for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    for given in (grey, colour):
        expected = network((torch.nn.functional.interpolate(given / 255, size=64, mode="bilinear") - mean) / spread)
        assert (ours(given) - expected).norm() < 1e-4 * expected.norm()
    assert torch.equal(ours(grey), ours(grey.repeat(1, 3, 1, 1)))


def test_hard_cases_are_finite_and_never_negative():
    torch.manual_seed(0)
    few, many = torch.randn(20, 64), torch.randn(500, 64)
    assert math.isfinite(fid(few, many))
    assert math.isfinite(fid(torch.ones(20, 64), many))
    assert all(0 <= fid(features, features) < 1e-3 for features in (few, many))


@pytest.mark.parametrize(
    ("features", "message"), [(torch.ones(1, 4), "two images"), (torch.full((5, 4), math.nan), "NaN")]
)
def test_impossible_cases_are_errors(features, message):
    with pytest.raises(UserError, match=message):
        fid(features, torch.randn(5, 4))


def test_precision_and_recall_are_not_swapped_and_small_classes_have_a_kid():
    torch.manual_seed(0)
    real = torch.randn(200, 4)
    collapsed, faithful = companions(torch.randn(100, 4) / 20, real), companions(torch.randn(100, 4), real)
    assert collapsed["precision"] > 0.9 > 0.1 > collapsed["recall"]
    assert collapsed["kid"] > faithful["kid"]
    assert 0 < floor(real, 100) < 0.5


def test_the_cache_goes_by_content_weights_and_precision(extractor, small_fid, tmp_path, monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_CACHE", str(tmp_path))
    torch.save(randomised(timm.create_model("test_resnet")).state_dict(), "other.pt")
    others = [
        Extractor(FidSettings(**small_fid | change), CPU)
        for change in ({"weights": "other.pt"}, {"precision": "bfloat16"})
    ]
    for each in (extractor, *others):
        for seed in (0, 1, 0):
            assert torch.equal(each.cached(images(3, seed)), each(images(3, seed)))
    files = list(tmp_path.rglob("*.safetensors"))
    assert len(files) == 6

    for file in files:
        file.write_bytes(b"damaged")
    expected = extractor.cached(images(3, 0))
    extractor._network = None
    assert torch.equal(extractor.cached(images(3, 0)), expected)


def test_missing_weights_stop_the_run_before_training(tiny, cli, monkeypatch):
    def offline(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", offline)
    result = cli("run", "--benchmark", tiny, "--strategy", "introgan", "--profile", "smoke", "--fid", "inception")
    assert result.code == 2
    assert all(way_out in result.err for way_out in ("no route", "fid.weights=FILE", "--fid none"))
    assert not Path("results").exists()


@pytest.mark.parametrize("name", ["inception", "resnet18"])
def test_a_weights_file_cannot_run_code(tmp_path, name):
    torch.save(Trap(tmp_path / "ran"), "weights.pt")
    with pytest.raises(UserError, match="cannot load the weights"):
        Extractor(FidSettings(extractor=name, weights="weights.pt"), CPU)
    assert not (tmp_path / "ran").exists()
