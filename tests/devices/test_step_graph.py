"""A step that is replayed as a CUDA graph must equal the plain one in every bit."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from avalanche.core import SupervisedPlugin
from avalanche.training.plugins import LwFPlugin
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from clgen_bench import run
from clgen_bench.learners import step_graph
from clgen_strategies.finetune import Finetune
from tests.runs.test_resume import Interrupter
from tests.support import assert_same_run, coded_benchmark, coded_definition, smoke

FIXED = ["dgr", "er", "finetune", "introgan", "introgan-plus", "intronet", "joint", "mergan-jtr", "mergan-ra"]
SETTINGS = {"iterations": 9, "batch_size": 4, "evaluations": 2, "average": 0.9, "shift": 1, "decay": 0.8}
REAL = torch.cuda.is_available()


class Recording(TorchDispatchMode):
    """A graph for the CPU. It computes as it records, so its first replay has nothing to do."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function is not torch.ops.aten.nonzero.default, "a GPU would wait for the host"
        result = function(*args, **kwargs or {})
        if function.namespace == "aten" and not function.is_view:
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for function, args, kwargs, result in self.calls if self.replays > 1 else []:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor):
                    old.data.copy_(new)
                else:
                    assert old == new, "a GPU would wait for the host"


@pytest.fixture
def replays(monkeypatch):
    """The steps that were replayed: on a real GPU if there is one, and otherwise from a `Recording`."""
    replayed, replay = [], step_graph._Graph.replay
    monkeypatch.setattr(step_graph, "_WORTH_IT", 2)
    monkeypatch.setattr(step_graph._Graph, "replay", lambda graph: (replayed.append(1), replay(graph)))
    if not REAL:

        @contextmanager
        def capture(graph):
            with graph:
                yield

        monkeypatch.setattr(torch.cuda, "CUDAGraph", Recording)
        monkeypatch.setattr(torch.cuda, "graph", capture)
        monkeypatch.setattr(step_graph, "has_graphs", lambda device: step_graph.is_on("CLGEN_BENCH_GRAPHS"))
    return replayed


def small_run(name, out, size, loggers=(), **settings):
    data = coded_definition(classes=4, train=6, test=2, size=size, channels=1 if size == 28 else 3)
    # A CPU does not round its rates as a graph does, so they are such as float32 holds exactly.
    exact = {} if REAL else {"precision": "float32", "lr": 2**-10, "decay": 2 / 9}
    return run(data, name, profile="smoke", settings=SETTINGS | exact | settings, out=out, loggers=loggers)


CASES = [(name, 28, {}) for name in FIXED]
if REAL:
    CASES += [(name, size, {"flip": False, "crop": 2}) for name in FIXED for size in (32, 64)]
    CASES += [(name, 32, {"backbone": "resnet18-slim", "generator": "resnet"}) for name in ("introgan", "dgr")]
    CASES += [("introgan", 28, {"selection": rule, "exemplars_per_step": 2}) for rule in ("none", "mean", "random")]


@pytest.mark.parametrize(("name", "size", "settings"), CASES)
def test_replayed_steps_equal_plain_ones(name, size, settings, replays, monkeypatch):
    small_run(name, "replayed", size, **settings)
    assert len(replays) == 2 * (9 - 4)
    monkeypatch.setenv("CLGEN_BENCH_GRAPHS", "0")
    small_run(name, "plain", size, **settings)
    assert len(replays) == 2 * (9 - 4)
    assert_same_run("replayed", "plain")
    replayed, plain = (json.loads(Path(each, "run.json").read_text()) for each in ("replayed", "plain"))
    assert replayed["measured"] == plain["measured"]


def test_a_run_that_stops_among_replayed_steps_resumes_exactly(replays):
    small_run("mergan-jtr", "whole", 28, iterations=14, decay=0)
    stop = Interrupter("after_training_iteration", 6)
    with pytest.raises(KeyboardInterrupt):
        small_run("mergan-jtr", "broken", 28, [stop], iterations=14, decay=0)
    small_run("mergan-jtr", "broken", 28, iterations=14, decay=0)
    assert len(replays) > 20
    assert_same_run("whole", "broken")


class Subclass(Finetune):
    pass


class Meddler(SupervisedPlugin):
    def after_training_iteration(self, strategy, **kwargs):
        strategy.model.trunk.requires_grad_(False)


@pytest.mark.parametrize(
    ("strategy", "options", "change"),
    [
        (Subclass, {}, None),
        ("finetune", {"plugins": [LwFPlugin()]}, None),
        ("finetune", {"plugins": [Meddler()]}, None),
        ("finetune", {}, lambda each: each.model.register_forward_hook(lambda *_: None)),
        ("finetune", {}, lambda each: setattr(each, "augment", lambda images: images)),
        ("introgan", {"refresh_every": 2}, None),
        ("intronet", {"exemplar_choice": "feature-kmeans", "kmeans_every": 5, "exemplars": 2}, None),
        ("er", {"memory": 4}, None),
    ],
)
def test_a_step_in_which_other_code_has_a_part_is_not_replayed(strategy, options, change, replays):
    benchmark = coded_benchmark(classes=2, train=4, test=2, size=8)
    learner = smoke(strategy, benchmark, iterations=9, **options)
    if change:
        change(learner)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step_graph, "has_graphs", lambda device: True)
        learner.train(benchmark.train_stream[0])
    assert not replays
