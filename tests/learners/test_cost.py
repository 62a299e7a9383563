"""The budget is measured, not taken on the author's word."""

import pytest
import torch
import torchvision
from torch.nn import functional as F

from clgen_bench import ClassHead, Classifier, run
from clgen_strategies.finetune import Finetune


class MoreSteps(Finetune):
    def count_steps(self, images):
        return 10 * self.settings.iterations


class FewerSteps(Finetune):
    def step(self, images, labels):
        super().step(images, labels)
        if self.iteration == self.old_classes // 2:
            self.stop_training()


class InnerLoop(Finetune):
    def step(self, images, labels):
        for _ in range(10):
            super().step(images, labels)


class Twice(Finetune):
    def step(self, images, labels):
        super().step(images, labels)
        super().step(images, labels)


class ByHand(Finetune):
    def step(self, images, labels):
        for _ in range(10):
            self.model.zero_grad()
            F.cross_entropy(self.model(images), labels).backward()
            for weight in self.model.parameters():
                weight.data -= 1e-3 * weight.grad


class ByGrad(Finetune):
    def step(self, images, labels):
        for _ in range(10):
            weights = list(self.model.parameters())
            gradients = torch.autograd.grad(F.cross_entropy(self.model(images), labels), weights)
            torch._foreach_sub_([weight.data for weight in weights], gradients, alpha=1e-3)


class Afterwards(Finetune):
    def end(self):
        optimizer = torch.optim.SGD(self.model.parameters(), 1e-3)
        for _ in range(36):
            self.minimize(F.cross_entropy(self.model(self.data.floats()), self.data.labels), optimizer)


class LargeBatch(Finetune):
    def step(self, images, labels):
        batch = self.data[torch.randint(len(self.data), (144,))]
        super().step(batch.floats(), batch.labels)


class Wider(Finetune):
    def build(self):
        self.model = Classifier(self.shape, 8)


class ResNet(Finetune):
    def build(self):
        trunk = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=8)
        self.model = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 1), trunk, ClassHead(8))


@pytest.mark.parametrize(
    ("strategy", "departure"),
    [
        (MoreSteps, "took 40 steps an experience"),
        (FewerSteps, "took 1 to 3 steps an experience"),
        (InnerLoop, "made 10 updates a step"),
        (Twice, "made 2 updates a step"),
        (ByHand, "made 10 updates a step"),
        (ByGrad, "made 10 updates a step"),
        (Afterwards, "made 10 updates a step"),
        (LargeBatch, "took 160 training images a step"),
        (Wider, "had networks of width 8"),
        (ResNet, "had networks of its own, with 4,909,956 weights in all"),
    ],
)
def test_each_way_of_leaving_the_budget_is_recorded(tiny, strategy, departure):
    assert run(tiny, strategy, profile="smoke").read_record()["measured"]["departures"] == [departure]


@pytest.mark.usefixtures("no_figures")
def test_the_report_flags_it(tiny, cli):
    run(tiny, InnerLoop, profile="smoke")
    honest = run(tiny, "er", profile="smoke").read_record()["measured"]
    assert [honest[key] for key in ("steps", "updates", "images")] == [[4] * 3, [4] * 3, [64, 128, 128]]
    assert "made 10 updates a step" in cli("report", "results/runs").out


def test_flops_are_those_of_a_step_times_the_steps(tiny):
    class Linear(Finetune):
        def build(self):
            self.model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(28 * 28, 6))

    forward_and_weight_gradient = 2 * (2 * 16 * 28 * 28 * 6)
    assert run(tiny, Linear, profile="smoke").summary["train_flops"] == 3 * 4 * forward_and_weight_gradient
    ours, stock = (run(tiny, name, profile="smoke").summary["train_flops"] for name in ("finetune", "avalanche:Naive"))
    assert stock == pytest.approx(ours, rel=0.01)
