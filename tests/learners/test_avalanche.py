"""Avalanche's parts on our strategies, and our parts on Avalanche's."""

import pytest
import torch
from avalanche.logging import InteractiveLogger, TensorboardLogger
from avalanche.models import SimpleMLP
from avalanche.training import Naive
from avalanche.training.plugins import EWCPlugin, LRSchedulerPlugin, LwFPlugin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from clgen_bench import (
    ClassInitialisation,
    Evaluation,
    ExemplarMemory,
    FidSettings,
    GANSource,
    GenerativeReplay,
    UserError,
    load_benchmark,
    run,
)
from clgen_bench.authoring.check import check
from clgen_strategies.finetune import Finetune
from clgen_strategies.introgan import IntroGAN
from tests.support import coded_benchmark, same_tensors, trained, weights_of

STOCK = {
    "ewc": lambda: EWCPlugin(1e4),
    "online ewc": lambda: EWCPlugin(1e4, "online", 0.5),
    "lwf": lambda: LwFPlugin(10),
}


@pytest.mark.parametrize("base", [Finetune, IntroGAN])
@pytest.mark.parametrize("plugin", STOCK)
def test_stock_plugins_act_from_the_second_experience_and_are_checkpointed(base, plugin):
    class WithPlugin(base):
        def build(self):
            super().build()
            self.plugins.append(STOCK[plugin]())

    benchmark = coded_benchmark()
    for experiences, same in ((1, True), (2, False)):
        plain, changed = (weights_of(trained(cls, benchmark, experiences).model) for cls in (base, WithPlugin))
        assert same_tensors(plain, changed) == same
    assert not any(finding.problem for finding in check(WithPlugin))


def test_an_optimiser_and_a_stock_scheduler_can_outlast_the_experiences():
    rates = []

    class Scheduled(Finetune):
        def build(self):
            super().build()
            self.optimizer = torch.optim.Adam(self.model.parameters(), 0.01)
            scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 3, gamma=0.5)
            self.plugins.append(LRSchedulerPlugin(scheduler, False, False, step_granularity="iteration"))

        def end(self):
            rates.append(self.optimizer.param_groups[0]["lr"])

    trained(Scheduled, coded_benchmark(), iterations=3)
    assert rates == [0.005, 0.0025, 0.00125]
    assert not any(finding.problem for finding in check(Scheduled))


def test_a_state_that_cannot_be_saved_is_reported_before_anything_is_written(tiny, tmp_path):
    class WithIterator(Finetune):
        def begin(self):
            self.batches = iter(self.data.batches(2, 0))
            next(self.batches)

    with pytest.raises(UserError, match="a checkpoint cannot hold batches"):
        run(tiny, WithIterator, profile="smoke", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_loggers_see_every_score(tiny, small_fid, tmp_path, capsys):
    loggers = [TensorboardLogger(tmp_path / "board"), InteractiveLogger()]
    result = run(tiny, "introgan", profile="smoke", settings={"fid": small_fid}, loggers=loggers)
    loggers[0].writer.flush()
    events = EventAccumulator(str(tmp_path / "board")).Reload()
    assert [event.step for event in events.Scalars("accuracy/task1")] == [2, 4, 6, 8, 10, 12]
    assert len(events.Scalars("fid[timm:test_resnet]/ant")) == 3
    for name in ("ta_acc", "avg_acc", "final_acc", "forgetting", "state_bytes", "ta_fid[timm:test_resnet]"):
        assert events.Scalars(f"summary/{name}")[-1].value == pytest.approx(
            result.summary[name.partition("[")[0]], rel=1e-5
        )
    assert "accuracy/task3" in capsys.readouterr().out


def naive(benchmark, plugins, **evaluation):
    torch.manual_seed(0)
    model = SimpleMLP(num_classes=4, hidden_size=64, drop_rate=0)
    strategy = Naive(
        model=model,
        optimizer=torch.optim.Adam(model.parameters(), 2e-3),
        train_mb_size=50,
        train_epochs=3,
        plugins=plugins,
        evaluator=Evaluation(benchmark, evaluations=4, **evaluation),
    )
    return strategy


def test_our_stream_replay_and_evaluation_on_avalanches_naive(fmnist, small_fid):
    benchmark = load_benchmark(fmnist, class_order=[0, 1, 8, 9], images_per_class=200)
    (plain := naive(benchmark, [])).train(benchmark.train_stream)
    source = GANSource(benchmark.shape, width=8, steps=250)
    replaying = naive(benchmark, [GenerativeReplay(source)], source=source, fid=FidSettings(**small_fid))
    replaying.train(benchmark.train_stream[0])
    before = weights_of(source.generator.project)
    replaying.train(benchmark.train_stream[1])

    assert not same_tensors(before, weights_of(source.generator.project))
    with_replay, without = replaying.evaluator.summary(), plain.evaluator.summary()
    assert with_replay["final_acc"] > without["final_acc"] + 15
    assert with_replay["ta_fid"] > 0
    assert with_replay["state_bytes"] - without["state_bytes"] == sum(weight.nbytes for weight in source.parameters())
    assert [row.iteration for row in plain.evaluator.rows if row.task == 2] == [6, 12, 18, 24]


def test_our_memory_and_initialisation_on_avalanches_naive(fmnist):
    benchmark = load_benchmark(fmnist, class_order=[0, 1, 8, 9], images_per_class=200)
    rows = ClassInitialisation(rows=lambda strategy: strategy.model.classifier.parameters())
    (strategy := naive(benchmark, [ExemplarMemory(when="end", mix="balanced"), rows])).train(benchmark.train_stream)
    assert strategy.evaluator.summary()["final_acc"] > 85
