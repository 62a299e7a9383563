"""Avalanche's own strategies, by name and under `Evaluation`."""

import re
from pathlib import Path

import pytest
import torch
from avalanche.benchmarks import benchmark_with_validation_stream, split_online_stream
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.models import IncrementalClassifier, MTSimpleMLP, SimpleMLP
from avalanche.training import plugins, supervised
from avalanche.training.templates import BaseTemplate
from torch import nn

from clgen_bench import Evaluation, UserError, load_benchmark, load_run, run
from clgen_bench.authoring.check import check
from clgen_bench.learners import catalogue, stock_plugins
from clgen_bench.learners.evaluator import Evaluator
from clgen_bench.runs.finished import FinishedRun
from clgen_strategies.finetune import Finetune
from tests.runs.test_resume import interrupted
from tests.support import ROOT, assert_same_run, coded_benchmark, same_tensors, smoke, trained, weights_of

CLASSES = {"class_order": [0, 1, 8, 9, 3, 5], "images_per_class": 40}
SHORT = {"iterations": 10, "evaluations": 5, "average": 0.9, "decay": 0.5, "shift": 1, "lr": 3e-3, "width": 2}


@pytest.fixture(scope="module")
def benchmark(fmnist):
    return load_benchmark(fmnist, **CLASSES)


def own_accuracy(strategy, benchmark):
    """By the strategy's `eval` and Avalanche's metric alone."""
    evaluator = Evaluator(accuracy_metrics(stream=True))
    strategy.plugins[strategy.plugins.index(strategy.evaluator)] = strategy.evaluator = evaluator
    (accuracy,) = strategy.eval(benchmark.test_stream).values()
    return 100 * accuracy


@pytest.mark.parametrize("name", catalogue.STOCK)
def test_it_runs_resumes_and_scores_what_its_own_eval_gives(fmnist, name, benchmark, small_fid):
    reference, settings = f"avalanche:{name}", SHORT | CLASSES | {"fid": small_fid}
    settings |= {"n_inner_steps": 1, "batch_size_mem": 2} if name == "MER" else {}
    whole = run(fmnist, reference, profile="smoke", settings=settings, out="whole")
    record = whole.read_record()
    assert record["summary"]["final_acc"] == pytest.approx(
        own_accuracy(FinishedRun(whole).learner_after(3).as_strategy(), benchmark)
    )
    assert whole.read_rows()[-1].iteration == (5 if name == "StreamingLDA" else 10)
    assert (record["summary"]["ta_fid"] is not None) == (name == "GenerativeReplay")
    assert bool(record["measured"]["departures"]) == (name in ("StreamingLDA", "GenerativeReplay", "SCR", "MER"))

    step = 7 if name == "StreamingLDA" else 14
    assert interrupted(fmnist, reference, "after_training_iteration", step, **settings).experiences_done == 1
    run(fmnist, reference, profile="smoke", settings=settings, out="broken")
    assert_same_run("whole", "broken")


def test_replay_keeps_old_classes_and_its_buffer_counts(fmnist):
    settings = SHORT | CLASSES | {"iterations": 60}
    naive = run(fmnist, "avalanche:Naive", profile="smoke", settings=settings).summary
    replay = run(fmnist, "avalanche:Replay", profile="smoke", settings=settings | {"mem_size": "60"}).summary
    assert replay["final_acc"] > naive["final_acc"] + 25
    assert replay["state_bytes"] - naive["state_bytes"] == pytest.approx(60 * (28 * 28 + 8 + 4), abs=100)


def test_every_strategy_of_avalanches_is_listed_and_runs_or_is_refused(cli, tiny):
    theirs = {name for name, cls in vars(supervised).items() if isinstance(cls, type) and issubclass(cls, BaseTemplate)}
    listing = cli("list", "strategies").out
    assert [name for name in theirs if f"avalanche:{name} " not in listing] == []
    result = cli("run", "--benchmark", tiny, "--strategy", "avalanche:BiC")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "mem_size" in cli("list", "settings", "avalanche:Replay").out


MINE = """
from avalanche.training import Replay

class Mine(Replay):
    def __init__(self, *, factor, sharp=False, **kwargs):
        super().__init__(**kwargs)
        self.factor, self.sharp, self.seen = factor, sharp, []

    def criterion(self):
        return super().criterion() * self.factor

    def _after_training_exp(self, **kwargs):
        self.seen.append(self.mb_x.mean())
        super()._after_training_exp(**kwargs)
"""


@pytest.mark.usefixtures("no_figures")
def test_a_users_avalanche_strategy_comes_in_by_its_file(cli, tiny):
    Path("mine.py").write_text(MINE)
    arguments = ("--benchmark", tiny, "--strategy", "mine.py:Mine,avalanche:SI", "--profile", "smoke")
    assert "factor is missing" in cli("sweep", *arguments).err
    folder = run(tiny, "mine.py:Mine", profile="smoke", settings={"factor": "5e-1", "mem_size": 6, "sharp": "yes"})
    strategy = FinishedRun(folder, "mine.py:Mine").learner_after(3).as_strategy()
    assert (strategy.factor, strategy.sharp, len(strategy.seen)) == (0.5, True, 3)
    assert load_run(folder, "mine.py:Mine").predict(torch.zeros(2, 1, 28, 28)).shape == (2,)
    assert not any(finding.problem for finding in check("mine.py:Mine", settings={"factor": 1}))
    assert cli("sweep", "--benchmark", tiny, "--strategy", "avalanche:SI", "--profile", "smoke").code == 0


def by_hand(cls, benchmark, model=None, **options):
    torch.manual_seed(0)
    model = model if isinstance(model, nn.Module) else SimpleMLP(num_classes=6, hidden_size=32, drop_rate=0)
    given = {
        "model": model,
        "optimizer": torch.optim.Adam(model.parameters(), 3e-3),
        "criterion": nn.CrossEntropyLoss(),
    }
    options = (
        {"evaluator": Evaluation(benchmark, evaluations=3), "train_mb_size": 10, "eval_mb_size": 100} | given | options
    )
    if cls is supervised.StreamingLDA:
        del options["model"]
    return cls(**{key: value for key, value in options.items() if value is not ...})


def growing_head():
    return nn.Sequential(nn.Flatten(), IncrementalClassifier(28 * 28))


@pytest.mark.parametrize(
    "make",
    [
        lambda b: by_hand(
            supervised.StreamingLDA,
            b,
            slda_model=nn.Sequential(nn.AvgPool2d(4), nn.Flatten()),
            input_size=49,
            num_classes=6,
            optimizer=...,
        ),
        lambda b: by_hand(supervised.Naive, b, plugins=[plugins.CoPEPlugin(40, 6, 6, max_it_cnt=99)]),
        lambda b: by_hand(supervised.Replay, b, growing_head()),
        lambda b: by_hand(supervised.JointTraining, b),
    ],
    ids=["StreamingLDA", "CoPEPlugin", "growing head", "JointTraining"],
)
def test_evaluation_gives_what_the_strategys_own_eval_gives(make, benchmark):
    (strategy := make(benchmark)).train(benchmark.train_stream)
    summary = strategy.evaluator.summary()
    assert summary["final_acc"] == pytest.approx(own_accuracy(strategy, benchmark))
    assert (summary["ta_acc"] is None) == isinstance(strategy, supervised.JointTraining)


def test_evaluation_follows_a_stream_that_has_lost_its_validation_images(benchmark):
    smaller = benchmark_with_validation_stream(benchmark.train_stream.benchmark, 0.25, shuffle=True)
    (strategy := by_hand(supervised.Replay, benchmark)).train(smaller.train_stream)
    assert strategy.evaluator.summary()["final_acc"] == pytest.approx(own_accuracy(strategy, benchmark))


def test_evaluation_refuses_what_it_would_measure_wrongly(benchmark):
    stream = benchmark.train_stream
    (first := by_hand(supervised.Naive, benchmark)).train(stream[0])
    for strategy, experiences, message in (
        (first, stream[0], "once, whole and in order"),
        (by_hand(supervised.Naive, benchmark, evaluator=first.evaluator), stream[1], "another strategy"),
        (by_hand(supervised.Naive, benchmark), stream[1], "once, whole and in order"),
        (by_hand(supervised.Naive, benchmark), split_online_stream(stream, 20), "online stream"),
        (by_hand(supervised.Naive, benchmark, MTSimpleMLP()), stream[0], "a head for each task"),
        (by_hand(supervised.Naive, benchmark), coded_benchmark().train_stream[0], "another benchmark"),
    ):
        with pytest.raises(UserError, match=message):
            strategy.train(experiences)


def scheduler(strategy, **options):
    strategy.optimizer = torch.optim.Adam(strategy.model.parameters(), 1e-3)
    return plugins.LRSchedulerPlugin(torch.optim.lr_scheduler.StepLR(strategy.optimizer, 1, 0.5), **options)


WORKING = {
    "EWCPlugin": lambda strategy: plugins.EWCPlugin(1e4),
    "LRSchedulerPlugin": lambda strategy: scheduler(strategy, step_granularity="iteration"),
    "LwFPlugin": lambda strategy: plugins.LwFPlugin(10),
    "MASPlugin": lambda strategy: plugins.MASPlugin(1e3),
    "RWalkPlugin": lambda strategy: plugins.RWalkPlugin(10, delta_t=3),
    "ReplayPlugin": lambda strategy: plugins.ReplayPlugin(12),
    "SynapticIntelligencePlugin": lambda strategy: plugins.SynapticIntelligencePlugin(1e4),
}


def with_plugin(make):
    class WithPlugin(Finetune):
        def build(self):
            super().build()
            self.plugins.append(make(self))

    return WithPlugin


@pytest.mark.parametrize("name", WORKING)
def test_a_stock_plugin_acts_on_our_strategy_and_resumes(name):
    benchmark, cls = coded_benchmark(), with_plugin(WORKING[name])
    assert not same_tensors(*(weights_of(trained(each, benchmark).model) for each in (cls, Finetune)))
    assert [finding.problem for finding in check(cls) if finding.problem] == []


@pytest.mark.parametrize(
    "make",
    [
        scheduler,
        lambda strategy: plugins.EarlyStoppingPlugin(2, "valid"),
        lambda strategy: plugins.CWRStarPlugin(strategy.model),
        lambda strategy: plugins.CoPEPlugin(),
        lambda strategy: plugins.LFLPlugin(1),
    ],
)
def test_one_that_would_crash_or_do_nothing_is_refused(make):
    with pytest.raises(UserError, match="cannot work on a clgen-bench strategy"):
        smoke(with_plugin(make), coded_benchmark())


def test_the_docs_table_of_plugins_is_true():
    rows = re.findall(r"^\| (`\w+Plugin`.*?) \| (Works|Refused)", (ROOT / "docs/avalanche.md").read_text(), re.M)
    listed = {
        state: {name for names, each in rows if each == state for name in re.findall(r"`(\w+Plugin)`", names)}
        for _, state in rows
    }
    assert listed["Works"] == WORKING.keys()
    assert listed["Refused"] == {cls.__name__ for cls in stock_plugins.REFUSED}
