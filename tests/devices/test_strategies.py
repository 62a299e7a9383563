"""Whole runs off the CPU."""

from pathlib import Path

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from clgen_bench import Evaluation, FidSettings, ImageSet, create_strategy, load_run, run, score
from clgen_bench.checkpoints.randomness import forked_rng
from clgen_bench.config.registry import STRATEGIES
from clgen_strategies.finetune import Finetune
from tests.runs.test_resume import Interrupter
from tests.support import assert_same_run, coded_benchmark, coded_definition, on_device

DATA = coded_definition(classes=4, train=4, test=2, size=8, channels=3)
SETTINGS = {"iterations": 2, "batch_size": 4, "evaluations": 1, "average": 0.9, "shift": 1}


def small_run(strategy, device, out, stop=False, **settings):
    """With `stop`, it ends after the first step of its second experience."""
    settings, interrupter = SETTINGS | settings, Interrupter("after_training_iteration", 1)
    interrupt = interrupter.after_training_iteration
    interrupter.after_training_iteration = lambda each, *_: each.clock.train_exp_counter and interrupt()
    options = {"profile": "smoke", "settings": settings, "device": device, "out": out}
    if not stop:
        return run(DATA, strategy, **options)
    with pytest.raises(KeyboardInterrupt):
        run(DATA, strategy, loggers=[interrupter], **options)


@pytest.mark.parametrize("name", STRATEGIES.installed())
def test_it_trains_and_resumes_exactly_on_a_gpu(gpu, name):
    whole = small_run(name, "auto", "whole")
    small_run(name, gpu, "broken", stop=True)
    small_run(name, gpu, "broken")
    record = whole.read_record()
    assert record["device"] == "cuda"
    if record["repeatable"]:
        assert_same_run("whole", "broken")
    else:
        assert record["hardware"] != "simulated GPU"


@pytest.mark.parametrize(("name", "kind"), [("introgan", "cuda"), ("dgr", "mps")])
def test_a_run_is_scored_on_a_gpu(name, kind, small_fid):
    folder, seen = small_run(name, "cpu", "run"), set()
    with on_device(kind), register_module_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].device.type)):
        scores = score(folder, settings={"fid": small_fid | {"samples": 2}}, benchmark=DATA, device=kind)
    assert scores["final_fid"] > 0
    assert kind in seen


@pytest.mark.parametrize("name", STRATEGIES.installed())
def test_a_run_from_the_cpu_goes_on_with_mps_and_opens_on_the_cpu(name):
    small_run(name, "cpu", "run", stop=True, precision="float32")
    with on_device("mps") as device:
        record = small_run(name, device, "run", precision="float32").read_record()
    assert (record["resumed_with"][0]["device"], record["repeatable"]) == ("mps", False)
    assert load_run("run", device="cpu").predict(torch.zeros(1, 3, 8, 8, dtype=torch.uint8)).is_cpu


class Keeper(Finetune):
    """Keeps tensors and generators on both sides, some of which only a step makes."""

    def build(self):
        super().build()
        self.tally, self.kept, self.last = torch.zeros(9), ImageSet.empty(), None
        self.own = torch.Generator(self.device).manual_seed(self.seed)

    def step(self, images, labels):
        self.tally += labels.cpu().bincount(minlength=9)
        noise = torch.rand(images.shape, device=self.device, generator=self.own)
        images, self.last = images + noise * (0 if self.last is None else self.last), images
        super().step(images + (self.kept + self.data).floats().mean(0), labels)

    def end(self):
        self.kept += self.data[:1]


@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize(("strategy", "settings"), [("introgan", {"refresh_every": 2}), (Keeper, {})])
def test_bare_tensors_move_with_a_run(gpu, strategy, settings, first, then):
    small_run(strategy, first, "run", stop=True, **settings)
    assert small_run(strategy, then, "run", **settings).read_record()["resumed_with"][0]["device"] == then


def test_what_a_gpu_run_keeps_on_the_cpu_stays_there(gpu):
    class Offloading(Finetune):
        def step(self, images, labels):
            self.seen = getattr(self, "seen", 0) + images.cpu()
            self.own = getattr(self, "own", None) or torch.Generator(self.device).manual_seed(1)
            super().step(images * torch.rand(1, device=self.device, generator=self.own), labels)

    small_run(Offloading, gpu, "broken", stop=True)
    assert_same_run(small_run(Offloading, gpu, "whole").path, small_run(Offloading, gpu, "broken").path)


@pytest.mark.parametrize("name", ["avalanche:Replay", "avalanche:EWC"])
def test_a_stock_strategy_moves_from_the_cpu_to_a_gpu(gpu, name):
    options = {"profile": "smoke", "settings": SETTINGS, "out": "run"}
    with pytest.raises(KeyboardInterrupt):
        run(DATA, name, device="cpu", loggers=[Interrupter("before_training_exp", 2)], **options)
    assert Path("run/models/experience-1.safetensors").exists()
    assert run(DATA, name, device=gpu, **options).read_record()["resumed_with"][0]["device"] == "cuda"


@pytest.mark.parametrize(("given", "expected"), [({}, "cuda"), ({"device": "cpu"}, "cpu")])
def test_an_evaluation_follows_its_strategys_device(gpu, small_fid, given, expected):
    benchmark, seen = coded_benchmark(classes=2, train=4, test=2, size=8), set()
    evaluation = Evaluation(benchmark, fid=FidSettings(**small_fid), evaluations=1, **given)
    strategy = create_strategy("dgr", benchmark, profile="smoke", settings={"iterations": 1}, evaluator=evaluation)

    def note(module, inputs):
        if type(module).__module__.startswith("timm"):
            seen.add(inputs[0].device.type)

    with register_module_forward_pre_hook(note):
        strategy.train(benchmark.train_stream[0])
    assert seen == {expected}


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_measuring_on_any_device_leaves_the_gpus_random_numbers_alone(gpu, kind):
    drawn = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        before = torch.cuda.get_rng_state()
        with forked_rng(0, torch.device(kind)):
            drawn.append(torch.rand(3, device=kind).tolist())
        assert torch.equal(torch.cuda.get_rng_state(), before)
    assert drawn[0] == drawn[1]
