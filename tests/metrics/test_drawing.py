from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import Classifier, Strategy, run
from clgen_bench.config.protocol import FidSettings
from clgen_bench.errors import StrategyError
from clgen_bench.metrics.drawing import FidSamples
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.metrics.meter import ImageMeter
from tests.support import coded_benchmark, coded_definition, trained

BENCHMARK = coded_benchmark()


class Frozen(Strategy):
    drawn = 0

    def build(self):
        self.model = Classifier(self.shape, 1)

    def draw(self, labels):
        self.drawn += len(labels)
        return torch.rand(len(labels), *self.shape) / 10 + labels.view(-1, 1, 1, 1) / 10

    def freezes_old_classes(self):
        return True


class Fading(Frozen):
    """Its claim is false."""

    def draw(self, labels):
        return super().draw(labels) / self.classes


class Flawed(Frozen):
    """It loses a few images of each old class."""

    def draw(self, labels):
        lost = (torch.rand(len(labels)) < 0.05) & (labels < self.classes - 2)
        return super().draw(labels).masked_fill(lost.view(-1, 1, 1, 1), -1)


@cache
def after(strategy, experience):
    return trained(strategy, BENCHMARK, experience)


@given(st.lists(st.tuples(st.sampled_from([Frozen, Fading]), st.integers(1, 3)), min_size=1, max_size=6))
def test_the_images_never_depend_on_earlier_calls(calls):
    samples = FidSamples(BENCHMARK, 150)
    for strategy, experience in calls:
        learner = after(strategy, experience)
        found, fresh = samples.draw(learner, experience), FidSamples(BENCHMARK, 150).draw(learner, experience)
        assert found.images.equal(fresh.images)
        assert found.labels.bincount().tolist() == [150] * 2 * experience


@pytest.mark.parametrize(("strategy", "classes_drawn"), [(Frozen, [2, 2, 2]), (Fading, [2, 4, 6]), (Flawed, [2, 4, 4])])
def test_a_class_is_drawn_again_only_if_it_changed(strategy, classes_drawn):
    samples, counts = FidSamples(BENCHMARK, 1000), []
    for experience in (1, 2, 3):
        learner = after(strategy, experience)
        learner.drawn = 0
        samples.draw(learner, experience)
        counts.append(learner.drawn // 1000)
    assert counts == classes_drawn


@pytest.mark.parametrize("value", [True, property(lambda self: True)])
def test_the_claim_must_be_a_method(value):
    with pytest.raises(StrategyError, match="must be a method"):
        type("Mine", (Strategy,), {"freezes_old_classes": value})


def test_nor_can_it_be_set_later():
    with pytest.raises(StrategyError, match="must be a method"):
        after(Frozen, 1).freezes_old_classes = True


@pytest.mark.parametrize(("strategy", "classes_measured"), [(Frozen, 6), (Fading, 2 + 4 + 6)])
def test_features_are_computed_again_only_for_new_images(small_fid, monkeypatch, strategy, classes_measured):
    meter, samples = ImageMeter(BENCHMARK, FidSettings(**small_fid), torch.device("cpu")), FidSamples(BENCHMARK, 7)
    counts, extract = [], Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda self, images: counts.append(len(images)) or extract(self, images))
    for experience in (1, 2, 3):
        list(meter.measure(samples.draw(after(strategy, experience), experience), experience, 0, []))
    assert counts.count(7) == classes_measured


def test_a_denoiser_keeps_the_fid_of_its_old_classes(small_fid):
    data = coded_definition(classes=4, size=32, channels=3)
    folder = run(data, "introgan-plus", profile="smoke", settings={"fid": small_fid})
    rows = [row for row in folder.read_rows() if row.metric == "fid"]
    first, second = ({row.class_name: row.value for row in rows if row.experience == n} for n in (1, 2))
    assert len(first) == 2
    assert first.items() < second.items()
