import warnings

import pytest
import torch
from torch.backends import cuda, cudnn, mkldnn
from torch.nn.modules.module import register_module_forward_pre_hook

from clgen_bench import UserError, load_run
from clgen_bench.authoring.check import check
from clgen_strategies.finetune import Finetune
from tests.devices.test_strategies import small_run

HAS_NEW_SWITCHES = hasattr(torch.backends, "fp32_precision")


def short_floats():
    """Whether convolutions and products would round to TF32 or less, on a GPU and on the CPU."""
    if HAS_NEW_SWITCHES:
        kernels = (cudnn.conv, cuda.matmul, mkldnn.conv, mkldnn.matmul)
        return tuple(kernel.fp32_precision not in ("none", "ieee") for kernel in kernels)
    return cudnn.allow_tf32, cuda.matmul.allow_tf32, False, torch.get_float32_matmul_precision() == "medium"


@pytest.fixture(params=["torch's defaults", "the older switches", "the newer switches"])
def users_switches(request):
    if request.param == "the older switches":
        torch.set_float32_matmul_precision("medium")
        request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    if request.param == "the newer switches":
        if not HAS_NEW_SWITCHES:
            pytest.skip("this torch has only the older ones")
        torch.backends.fp32_precision = "tf32"
        request.addfinalizer(lambda: setattr(torch.backends, "fp32_precision", "none"))


@pytest.mark.parametrize("strategy", ["mergan-jtr", "avalanche:Naive"])
def test_every_network_runs_in_true_float32_and_repeatably(gpu, users_switches, small_fid, strategy, monkeypatch):
    monkeypatch.setattr(cudnn, "benchmark", True)

    def switches():
        return *short_floats(), cudnn.benchmark, not torch.are_deterministic_algorithms_enabled()

    before, seen = switches(), set()

    def note(module, inputs):
        if inputs[0].is_cuda:
            seen.add(switches())

    with register_module_forward_pre_hook(note):
        folder = small_run(strategy, gpu, "run", precision="float32", iterations=1, fid=small_fid | {"samples": 2})
        load_run(folder).predict(torch.zeros(1, 3, 8, 8, dtype=torch.uint8))
    assert seen == {(False,) * 6}
    assert switches() == before


class Unrepeatable(Finetune):
    def step(self, images, labels):
        if self.old_classes and not self.iteration and images.is_cuda:
            warnings.warn("scatter_cuda does not have a deterministic implementation, but you set it", stacklevel=1)
            warnings.warn("something else", stacklevel=1)
        super().step(images, labels)


def test_a_run_records_the_operation_that_cannot_be_repeated_and_remembers_it(gpu):
    with pytest.warns(UserWarning) as heard:
        small_run(Unrepeatable, gpu, "run", stop=True)
    assert [str(each.message) for each in heard if each.filename == __file__] == ["something else"]
    record = small_run(Unrepeatable, gpu, "run").read_record()
    assert record["repeatable"] is False
    assert "scatter_cuda" in record["not_repeatable_because"]
    assert small_run(Unrepeatable, "cpu", "other").read_record()["repeatable"] is True


@pytest.mark.filterwarnings("ignore:something else")
def test_the_check_does_not_blame_a_strategy_for_torch(gpu):
    findings = list(check(Unrepeatable, 8, {"iterations": 2}, gpu))
    assert [bool(each.skipped) for each in findings if not each.problem] == [False, False, True, True]


def test_repeatability_can_be_given_up(gpu, monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_REPEATABLE", "0")
    seen = set()
    with register_module_forward_pre_hook(lambda *_: seen.add(torch.are_deterministic_algorithms_enabled())):
        assert small_run("finetune", gpu, "run").read_record()["repeatable"] is False
    assert seen == {False}
    monkeypatch.setenv("CLGEN_BENCH_REPEATABLE", "no")
    with pytest.raises(UserError, match="must be 0 or 1"):
        small_run("finetune", gpu, "other")
