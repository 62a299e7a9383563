import pytest
import torch
from avalanche.core import SupervisedPlugin
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from clgen_bench import Evaluation, ExemplarMemory, create_strategy, run
from clgen_bench.authoring.check import check
from clgen_bench.config.registry import STRATEGIES as REGISTRY
from tests.support import coded_benchmark, coded_definition, smoke, trained

STRATEGIES = list(REGISTRY.installed())


@pytest.mark.parametrize("name", STRATEGIES)
def test_it_passes_the_check(name):
    findings = list(check(name, device="cpu"))
    assert len(findings) >= 5
    assert [finding for finding in findings if finding.problem or finding.skipped] == []


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("name", STRATEGIES)
def test_it_runs_in_colour_at_every_size(name, size):
    definition = coded_definition(classes=4, train=6, test=2, size=size, channels=3)
    record = run(definition, name, profile="smoke", settings={"iterations": 2}).read_record()
    assert 0 <= record["summary"]["ta_acc"] <= 100
    assert record["departure"] or record["measured"]["departures"] == []


@pytest.mark.parametrize("name", STRATEGIES)
def test_it_runs_on_uneven_experiences_and_classes(name):
    counts = [24, 3, 30, 24, 24, 24, 1, 24, 24, 24]
    benchmark = coded_benchmark(classes=10, train=counts, step=[4, 2, 2, 2])
    strategy = trained(name, benchmark, evaluator=Evaluation(benchmark, evaluations=2), iterations=2)
    assert sum(row.metric == "accuracy" for row in strategy.evaluator.rows) == strategy.steps * (1 + 2 + 3 + 4)
    if "exemplars" in type(strategy.settings).model_fields:
        (memory,) = [plugin for plugin in strategy.plugins if isinstance(plugin, ExemplarMemory)]
        assert memory.data.labels.bincount().tolist() == [min(20, count) for count in counts]


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "slda"])
def test_it_trains_in_bfloat16(name):
    benchmark = coded_benchmark(classes=4, train=4)
    low, full = (trained(name, benchmark, iterations=2, batch_size=4, precision=p) for p in ("bfloat16", "float32"))
    low, full = low.export_state().tensors, full.export_state().tensors
    assert {key: tensor.dtype for key, tensor in low.items()} == {key: tensor.dtype for key, tensor in full.items()}
    assert any(not torch.equal(low[key], full[key]) for key in full if "trunk" in key or "painters" in key)


@pytest.mark.parametrize("profile", ["fast", "paper"])
@pytest.mark.parametrize("name", STRATEGIES)
def test_its_profiles_are_valid_and_only_some_leave_the_budget(name, profile):
    strategy = create_strategy(name, coded_benchmark(), profile=profile, device="cpu")
    leaving = {"fast": {"ddgr"}, "paper": {"ddgr", "dgm", "esgr"}}[profile] | {"introgan-plus", "slda"}
    assert bool(strategy.departure()) == (name in leaving)


class HostReads(TorchFunctionMode):
    """Notes the calls whose result a GPU would have to hand to the host."""

    NAMES = {"item", "tolist", "numpy", "cpu", "nonzero", "unique", "__bool__", "__int__", "__float__", "__index__"}

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        indices = tree_leaves(args[1]) if name in ("__getitem__", "__setitem__", "index_put") else []
        if name in self.NAMES or any(getattr(index, "dtype", None) == torch.bool for index in indices):
            self.found.append(name)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", STRATEGIES)
def test_no_step_would_wait_for_a_gpu(name, monkeypatch):
    benchmark, reads = coded_benchmark(classes=4, train=8), HostReads()
    strategy = smoke(name, benchmark, iterations=1)
    step = type(strategy).step

    def watched(*arguments):
        with reads:
            step(*arguments)

    monkeypatch.setattr(type(strategy), "step", watched)
    strategy.train(benchmark.train_stream)
    with reads:
        strategy.loss.item()
    assert reads.found == ["item"]


class Spy(SupervisedPlugin):
    """Notes every image that the strategy holds or is handed."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def before_training_iteration(self, strategy, **kwargs):
        sets = [strategy.data.images, strategy.dataloader.data.images, *strategy.export_state().tensors.values()]
        self.seen |= {image.numpy().tobytes() for s in sets if s.dtype == torch.uint8 and s.dim() == 4 for image in s}


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "subset"])
def test_it_gets_no_old_or_later_real_image_but_its_exemplars(name):
    benchmark = coded_benchmark(train=30)
    strategy = smoke(name, benchmark, iterations=1)
    strategy.train(benchmark.train_stream[0])
    strategy.plugins.append(spy := Spy())
    strategy.train(benchmark.train_stream[1])

    def met(data):
        return len({image.numpy().tobytes() for image in data.images} & spy.seen)

    allowed = 60 if name == "joint" else 2 * getattr(strategy.settings, "exemplars", 0)
    assert [met(benchmark.train_images(range(low, low + 2))) for low in (0, 2, 4)] == [allowed, 60, 0]
    assert met(benchmark.test_images(range(6))) == 0
