import pytest
import torch
from avalanche.core import SupervisedPlugin

from clgen_bench import create_strategy, load_benchmark
from clgen_bench.learners.optimisation import parameters_of
from clgen_bench.nets import cpu
from tests.strategies.naive import NAIVE


class Witness(SupervisedPlugin):
    """Records what the second experience's step starts from, and each of its losses and gradients."""

    def __init__(self, naive_class):
        super().__init__()
        self.naive_class, self.losses, self.gradients = naive_class, [], []

    def before_forward(self, strategy, **kwargs):
        if not strategy.old_classes:
            return
        self.naive, self.random, self.batch = self.naive_class(strategy), torch.get_rng_state(), strategy.mbatch[:2]
        strategy._watch.see = lambda loss: self.losses.append(loss.detach().squeeze())
        for optimizer in strategy.optimizers:
            optimizer.register_step_pre_hook(lambda o, *_: self.gradients.append([p.grad for p in parameters_of(o)]))

    def after_training_iteration(self, strategy, **kwargs):
        self.next_batch = strategy.mbatch[:2]


# Rounding moves a few activations across a ReLU's kink, and a gradient then differs by the root of their share.
@pytest.mark.parametrize(("largest_winograd", "tolerance"), [(0, 1e-2), (cpu.LARGEST, 2e-2)])
@pytest.mark.parametrize(("name", "settings"), [("introgan", {}), ("mergan-jtr", {}), ("dgr", {"ratio": 0.3})])
def test_a_paper_step_has_the_losses_and_gradients_of_the_equations(
    fmnist, name, settings, largest_winograd, tolerance, monkeypatch
):
    monkeypatch.setattr(cpu, "LARGEST", largest_winograd)
    monkeypatch.setattr(cpu, "_QUICK_PRODUCTS", True)
    benchmark = load_benchmark(fmnist, images_per_class=60)
    settings = settings | {"iterations": 1, "precision": "float32"}
    strategy = create_strategy(name, benchmark, profile="paper", settings=settings, device="cpu")
    strategy.plugins.append(witness := Witness(NAIVE[name]))
    strategy.train(benchmark.train_stream[:2])

    torch.set_rng_state(witness.random)
    plain = [(x.clone(memory_format=torch.contiguous_format), y) for x, y in (witness.batch, witness.next_batch)]
    expected = witness.naive.step(*plain)
    for (loss, gradients), our_loss, our_gradients in zip(expected, witness.losses, witness.gradients, strict=True):
        torch.testing.assert_close(our_loss, loss, rtol=1e-4, atol=0)
        for gradient, ours in zip(gradients, our_gradients, strict=True):
            assert (ours - gradient).norm() <= tolerance * gradient.norm() + 1e-6


def test_exemplars_that_no_image_selects_get_no_backward_pass(fmnist):
    benchmark = load_benchmark(fmnist, images_per_class=60)
    strategy = create_strategy("introgan", benchmark, profile="smoke", settings={"iterations": 1}, device="cpu")
    passes = []
    strategy.trunk.register_forward_hook(lambda _, given, features: passes.append((len(features), features.grad_fn)))
    strategy.train(benchmark.train_stream[0])
    (batch, _), (everyone, no_graph), (selected, graph) = passes[:3]
    assert (batch, everyone, no_graph) == (16, 40, None)
    assert 2 <= selected < 20
    assert graph
