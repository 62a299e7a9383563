"""The base class, with a test for each of Avalanche's traps that it works around."""

from types import SimpleNamespace

import pytest
import torch
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training.plugins import ReplayPlugin

from clgen_bench import Classifier, Evaluation, RunFailed, Strategy, Trunk, UserError
from clgen_bench.devices.hardware import has_bfloat16
from clgen_bench.learners.optimisation import parameters_of
from clgen_strategies.finetune import Finetune
from tests.support import coded_benchmark, same_tensors, smoke, trained, weights_of


class AtEachStep(SupervisedPlugin):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def after_update(self, strategy, **kwargs):
        self.action(strategy)


@pytest.mark.parametrize("plugins", [[], [ReplayPlugin(mem_size=8)]])
def test_a_budget_of_7_steps_is_7_steps_even_if_a_plugin_replaces_the_loader(plugins):
    benchmark = coded_benchmark()
    strategy = smoke("finetune", benchmark, iterations=7)
    strategy.plugins[:0] = plugins
    strategy.train(benchmark.train_stream)
    assert strategy.clock.train_iterations == 21


def test_each_optimiser_has_its_own_weights_its_own_rate_and_the_new_rows():
    found = {}

    def note(strategy):
        for name in ("optimizer", "generator_optimizer"):
            optimizer = getattr(strategy, name)
            found[name] = set(parameters_of(optimizer)), optimizer.param_groups[0]["lr"]

    strategy = trained("mergan-jtr", coded_benchmark(), 2, plugins=[AtEachStep(note)], lr=1e-3, generator_lr=3e-3)
    assert found["optimizer"] == (set(strategy.model.parameters()), 1e-3)
    assert found["generator_optimizer"] == (set(strategy.generator.parameters()), 3e-3)
    assert len(strategy.model.head.rows.weight) == len(strategy.generator.label_rows.weight) == 4


def test_rates_fall_linearly_over_the_last_share_of_each_experience():
    rates = []
    note = AtEachStep(lambda strategy: rates.append(strategy.optimizer.param_groups[0]["lr"]))
    trained("finetune", coded_benchmark(), 2, plugins=[note], iterations=10, decay=0.4, lr=0.01)
    assert rates == pytest.approx(([0.01] * 7 + [0.0075, 0.005, 0.0025]) * 2)


def test_the_averaged_weights_predict_and_are_kept():
    raw, used = [], []

    def note(strategy):
        raw.append(strategy.model.head.rows.weight.detach().clone())
        with strategy.inference(), strategy.inference():
            used.append(strategy.model.head.rows.weight.clone())

    strategy = trained("finetune", coded_benchmark(), 1, plugins=[AtEachStep(note)], average=0.05, lr=0.01)
    torch.testing.assert_close(used[2], used[1].lerp(raw[1], 0.95))
    torch.testing.assert_close(strategy.model.head.rows.weight, used[-1].lerp(raw[-1], 0.95))
    assert not torch.equal(strategy.model.head.rows.weight, raw[-1])


def test_stopping_early_ends_one_experience_only():
    stop = AtEachStep(lambda strategy: strategy.clock.train_iterations == 1 and strategy.stop_training())
    benchmark = coded_benchmark()
    strategy = trained("finetune", benchmark, plugins=[stop], evaluator=Evaluation(benchmark))
    assert strategy.clock.train_iterations == 2 + 4 + 4
    assert [row.iteration for row in strategy.evaluator.rows if row[::2][:2] == (1, "accuracy")] == [1, 2]


def test_avalanches_eval_grows_nothing_keeps_the_batch_and_returns_only_its_own_keys():
    benchmark, results = coded_benchmark(), []

    def evaluate(strategy):
        batch = strategy.mb_x
        results.extend([strategy.eval(benchmark.test_stream), strategy.eval(benchmark.test_stream[0])])
        assert strategy.mb_x is batch

    evaluator = Evaluation(benchmark, accuracy_metrics(experience=True))
    strategy = trained("introgan", benchmark, 1, plugins=[AtEachStep(evaluate)], evaluator=evaluator)
    assert [len(result) for result in results[-2:]] == [3, 1]
    assert results[-2]["Top1_Acc_Exp/eval_phase/test_stream/Task000/Exp002"] == 0
    assert same_tensors(weights_of(strategy.model), weights_of(trained("introgan", benchmark, 1).model))


def test_experiences_out_of_order_are_refused():
    benchmark = coded_benchmark()
    with pytest.raises(UserError, match="labels must count from 0"):
        smoke("finetune", benchmark).train(benchmark.train_stream[1])


def test_a_loss_that_is_not_finite_stops_training_at_its_step():
    class Diverging(Finetune):
        def step(self, images, labels):
            super().step(images * (torch.inf if self.clock.train_iterations == 6 else 1), labels)

    with pytest.raises(RunFailed, match="step 3 of experience 2"):
        trained(Diverging, coded_benchmark())


@pytest.mark.parametrize(
    ("flags", "expected"), [({"avx2": True, "avx512_f": True}, False), ({"avx512_bf16": True}, True)]
)
def test_bfloat16_is_chosen_only_where_the_hardware_has_it(monkeypatch, flags, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags, raising=False)
    assert has_bfloat16(torch.device("cpu")) == expected
    assert (smoke("finetune", coded_benchmark(), precision="auto").precision == "bfloat16") == expected


def test_state_bytes_is_what_it_takes_to_go_on():
    benchmark = coded_benchmark()
    whole = trained("introgan", benchmark, 2, average=0.9, evaluator=Evaluation(benchmark))
    state = whole.export_state()
    weights = sum(weight.nbytes for net in (whole.trunk, whole.critic, whole.generator) for weight in net.parameters())
    assert whole.evaluator.summary()["state_bytes"] == state.size == weights + 4 * 20 * (28 * 28 + 8)

    (heir := smoke("introgan", benchmark, average=0.9)).import_state(state, [2, 2])
    for strategy in (whole, heir):
        strategy.train(benchmark.train_stream[2])
    assert same_tensors(whole.export_state().tensors, heir.export_state().tensors)


def test_an_optimiser_kept_anywhere_follows_the_growing_head_and_may_step_twice_over_frozen_weights():
    class Unusual(Finetune):
        def build(self):
            super().build()
            self.helper = SimpleNamespace(optimizers={"sgd": torch.optim.SGD(self.model.parameters(), 1e-3)})

        def begin(self):
            self.optimizer = self.helper.optimizers["sgd"]

        def step(self, images, labels):
            self.before = self.model.head.rows.weight.detach().clone()
            super().step(images, labels)
            super().step(images, labels)

        def end(self):
            self.model.trunk.requires_grad_(False)

    strategy = trained(Unusual, coded_benchmark())
    assert (strategy.model.head.rows.weight != strategy.before).any(1).all()


def test_a_model_may_be_made_afresh_in_begin_or_have_nothing_to_train():
    class Afresh(Finetune):
        def begin(self):
            self.model = Classifier(self.shape, 2)

    class Untrained(Strategy):
        def build(self):
            self.model = Trunk(self.shape, 2).requires_grad_(False)

        def step(self, images, labels):
            pass

    assert len(trained(Afresh, coded_benchmark()).model.head.rows.weight) == 6
    assert trained(Untrained, coded_benchmark()).optimizer is None
