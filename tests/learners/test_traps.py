"""Small things that an author would get wrong in silence."""

import pydantic
import pytest
import torch
from avalanche.core import SupervisedPlugin
from torch import nn

from clgen_bench import (
    ClassHead,
    Evaluation,
    ExemplarMemory,
    GenerativeReplay,
    RealFakeHead,
    Trunk,
    UserError,
    frozen_copy,
)
from clgen_strategies.finetune import Finetune
from tests.support import coded_benchmark, same_tensors, smoke, trained, weights_of


def state_bytes(strategy):
    benchmark = coded_benchmark()
    return trained(strategy, benchmark, evaluator=Evaluation(benchmark)).evaluator.summary()["state_bytes"]


class Box(pydantic.BaseModel):
    content: list


class Slotted:
    __slots__ = ("content",)


def in_slots(images):
    (box := Slotted()).content = images
    return box


@pytest.mark.parametrize(
    "keep",
    [
        lambda images: images.tolist(),
        lambda images: images.numpy().tobytes(),
        lambda images: [tuple(row) for row in images.flatten(1).tolist()],
        lambda images: Box(content=images.tolist()),
        lambda images: lambda: images,
        in_slots,
    ],
    ids=["list", "bytes", "tuples", "pydantic", "closure", "slots"],
)
def test_images_count_however_they_are_kept(keep):
    class Keeping(Finetune):
        def end(self):
            self.kept = [*getattr(self, "kept", []), keep(self.data.images[:10].clone())]

    assert state_bytes(Keeping) - state_bytes(Finetune) == pytest.approx(30 * 28 * 28, abs=100)


def test_a_plugin_that_is_added_late_counts():
    class Late(Finetune):
        def begin(self):
            self.plugins += [] if self.old_classes else [ExemplarMemory(5, when="end")]

    benchmark = coded_benchmark()
    state = trained(Late, benchmark).export_state()
    assert state.size - state_bytes(Finetune) == 30 * (28 * 28 + 8)
    (heir := smoke(Late, benchmark)).import_state(state, [2, 2, 2])
    assert len(heir.method_plugins[-1].data) == 30


@pytest.mark.parametrize("hook", ["build", "begin", "step", "end"])
@pytest.mark.parametrize("name", ["precision", "steps", "average", "data", "settings"])
def test_the_engines_names_are_refused(hook, name):
    def assign(self, *arguments):
        getattr(Finetune, hook)(self, *arguments)
        setattr(self, name, torch.eye(3))

    with pytest.raises(UserError, match=f"self.{name} belongs to clgen-bench"):
        trained(type("Mine", (Finetune,), {hook: assign}), coded_benchmark())


def test_they_are_refused_on_the_class_and_where_avalanche_would_replace_them():
    def build(self):
        Finetune.build(self)
        self.loss = nn.MSELoss()

    for members, name in (({"steps": 5}, "steps"), ({"build": build}, "loss"), ({"export_state": 1}, "export_state")):
        with pytest.raises(UserError, match=name):
            smoke(type("Mine", (Finetune,), members), coded_benchmark())


def with_dropout(rate, anneal=False):
    class Dropping(Finetune):
        def build(self):
            super().build()
            self.dropout = nn.Dropout(rate)

        def end(self):
            self.dropout.p /= 1 + anneal

    return Dropping


def test_a_state_loads_only_into_the_networks_that_made_it():
    benchmark = coded_benchmark()
    state = trained(with_dropout(0.1, anneal=True), benchmark, 1, width=2).export_state()
    for rate, width, message in ((0.7, 2, r"dropout\.p is 0\.1 there and 0\.7 here"), (0.1, 8, "of other networks")):
        other = smoke(with_dropout(rate), benchmark, width=width)
        before = weights_of(other.model)
        with pytest.raises(UserError, match=message):
            other.import_state(state, [2])
        assert same_tensors(before, weights_of(other.model))
    (heir := smoke(with_dropout(0.1), benchmark, width=2)).import_state(state, [2])
    assert heir.dropout.p == 0.05


@pytest.mark.parametrize("mix", ["once", "balanced"])
def test_zero_means_none(mix):
    plugins = [ExemplarMemory(0, mix=mix), GenerativeReplay(per_class=0), GenerativeReplay(distinct=0)]

    class Drawing(Finetune):
        def draw(self, labels):
            raise AssertionError

        def begin(self):
            assert len(self.training_set()) == len(self.data)
            self.optimizer = self.adam(self.model, lr=0)

    benchmark = coded_benchmark()
    strategy = trained(Drawing, benchmark, plugins=plugins)
    assert len(plugins[0].data) == 0
    assert same_tensors(weights_of(strategy.model.trunk), weights_of(smoke(Drawing, benchmark).model.trunk))
    with pytest.raises(UserError, match=r"range\(0, 0\)"):
        strategy.random_labels(high=0)


def test_a_frozen_copy_inside_the_model_keeps_its_batch_norm():
    class Taught(Finetune):
        def build(self):
            super().build()
            self.model.teacher = frozen_copy(nn.Sequential(nn.BatchNorm2d(1)))

        def step(self, images, labels):
            super().step(self.model.teacher(images), labels)

    assert trained(Taught, coded_benchmark()).model.teacher[0].running_mean.item() == 0


def test_averaged_weights_come_with_averaged_statistics():
    raw, used = [], []

    class Note(SupervisedPlugin):
        def after_training_iteration(self, strategy, **kwargs):
            norm = strategy.generator.stages[1].norm.norm
            raw.append(norm.running_var.clone())
            with strategy.inference():
                used.append(norm.running_var.clone())

    strategy = trained("dgr", coded_benchmark(size=32), 1, plugins=[Note()], average=0.05)
    torch.testing.assert_close(used[2], used[1].lerp(raw[2], 0.95))
    assert torch.equal(strategy.generator.stages[1].norm.norm.running_var, used[-1])
    assert not torch.equal(used[-1], raw[-1])


@pytest.mark.parametrize("kind", [ClassHead, RealFakeHead])
def test_a_head_is_linear_except_on_the_trunks_features(kind):
    trunk = Trunk(coded_benchmark().shape, 1)
    features, odd = torch.randn(3, 64), []
    for head in (kind(64), kind(trunk.features), kind(64, activation=True), kind(trunk.features, activation=False)):
        if kind is ClassHead:
            head.rows.grow(2), head.bias.grow(2)
        odd.append(torch.allclose(head(-features), -head(features)))
    assert odd == [True, False, False, True]
