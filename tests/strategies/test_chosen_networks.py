"""The settings that choose networks, from a strategy's `build` to the report."""

import json
from pathlib import Path

import pytest
import timm
import torch
from torch import nn

from clgen_bench import Backbone, Classifier, Generator, UserError, load_results, load_run, run
from clgen_bench.authoring.check import check
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.reports.comparison import compare
from clgen_bench.reports.finding import find_runs
from clgen_strategies.finetune import Finetune
from tests.support import assert_same_run, coded_benchmark, same_tensors, smoke, weights_of

QUICK = {"iterations": 2, "batch_size": 4, "evaluations": 1, "images_per_class": 4, "precision": "float32"}
FILE = """
import torch
from torch import nn

from clgen_bench import ClassRows
from sizes import FEATURES


class Tiny(nn.Sequential):
    def __init__(self, shape, width):
        layers = nn.Conv2d(shape.channels, FEATURES, 7, 7), nn.BatchNorm2d(FEATURES), nn.ReLU()
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Loaded(Tiny):
    def __init__(self, shape, width):
        super().__init__(shape, width)
        self[0].weight.data = torch.linspace(-1, 1, FEATURES * 49).view(FEATURES, 1, 7, 7)


class Maps(nn.Identity):
    pass


class Bare(nn.Module):
    def __init__(self):
        super().__init__()


class Drawer(nn.Module):
    noise_size = 4

    def __init__(self, shape, width, conditional):
        super().__init__()
        self.shape, self.linear = shape, nn.Linear(4, shape.channels * shape.height * shape.width)
        self.codes = ClassRows(4, bound=1) if conditional else None

    def forward(self, noise, labels):
        return self.linear(noise + self.codes(labels) if self.codes else noise).tanh().view(-1, *self.shape)
"""
OWN = {"backbone": "own/nets.py:Tiny", "generator": "own/nets.py:Drawer"}


def write_networks(folder="own", features=6):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "nets.py").write_text(FILE)
    Path(folder, "sizes.py").write_text(f"FEATURES = {features}")


@pytest.fixture(autouse=True)
def own_networks(in_scratch_folder):
    write_networks()


@pytest.fixture
def quick(tiny):
    return lambda strategy, out=None, **settings: run(
        tiny, strategy, profile="smoke", settings=QUICK | settings, out=out
    )


def departures(folder):
    return folder.read_record()["measured"]["departures"]


@pytest.mark.parametrize("name", [*STRATEGIES.installed(), "avalanche:LwF", "avalanche:ICaRL", "avalanche:EWC"])
def test_every_strategy_takes_the_backbone_and_leaves_it_frozen(name):
    benchmark = coded_benchmark(classes=4, train=4)
    afresh = {"init": "random-all"} if name in ("introgan", "mergan-jtr", "dgr") else {}
    strategy = smoke(name, benchmark, **OWN, **afresh, freeze=True, iterations=1, batch_size=4, average=0.9)
    (backbone,) = [module for module in strategy.model.modules() if isinstance(module, Backbone)]
    before = weights_of(backbone)
    strategy.train(benchmark.train_stream)
    assert same_tensors(weights_of(backbone), before)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("introgan", OWN), ("icarl", OWN | {"freeze": True}), ("derpp", {"memory": 9, "crop": 2})],
    ids=["batch norm", "frozen", "reservoir"],
)
def test_it_repeats_and_resumes_exactly(name, settings):
    assert [finding.problem for finding in check(name, settings=settings | {"batch_size": 4}) if finding.problem] == []


@pytest.mark.parametrize("name", ["introgan", "mergan-jtr", "mergan-ra", "dgm"])
def test_only_the_classifiers_batch_moves_a_shared_trunks_statistics(name):
    benchmark = coded_benchmark(classes=4, train=4)
    strategy = smoke(name, benchmark, **OWN, iterations=2, batch_size=4)
    strategy.train(benchmark.train_stream)
    assert strategy.model.trunk.network[1].num_batches_tracked == 4


def test_random_all_starts_weights_afresh_that_have_no_rule_of_their_own():
    benchmark = coded_benchmark(classes=4, train=2)
    settings = {"backbone": "timm:test_vit", "backbone_size": 16, "iterations": 1, "batch_size": 2, "lr": 1e-9}
    strategy = smoke("dgr", benchmark, init="random-all", **settings)
    before = strategy.model.trunk.network.model.pos_embed.clone()
    strategy.train(benchmark.train_stream)
    assert (strategy.model.trunk.network.model.pos_embed - before).abs().mean() > 0.01


def test_prototype_scores_do_not_depend_on_the_scale_of_a_backbones_features():
    benchmark = coded_benchmark(classes=2, train=4)
    (strategy := smoke("intronet", benchmark, **OWN, iterations=1)).train(benchmark.train_stream)
    features, labels = torch.eye(2), torch.arange(2)
    for scale in (0.01, 100):
        scores = strategy.model.scores(scale * features, scale * features, labels)
        torch.testing.assert_close(scores, 12.5 * (features - 1), atol=1e-4, rtol=0)


@pytest.mark.usefixtures("no_figures")
def test_a_pretrained_backbone_is_flagged_saved_once_and_opened_without_its_source(quick, cli, monkeypatch):
    folder = quick("slda", backbone="timm:resnet18.a1_in1k", pretrained=True, freeze=True, backbone_size=16)
    assert departures(folder)[-1] == "had pretrained weights"
    weights = 4 * 11_176_512
    assert weights < sum(file.stat().st_size for file in folder.own_files()) < 1.1 * weights
    assert weights < folder.summary["state_bytes"]
    assert "frozen pretrained backbone timm:resnet18.a1_in1k at 16" in " ".join(cli("report", "results").out.split())

    monkeypatch.setattr(timm.models._builder, "load_pretrained", None)
    test = coded_benchmark().train_images(range(6)).of_class(5)
    assert load_run(folder).predict(test.images[:4]).shape == (4,)
    next(folder.models.glob("frozen-*")).write_bytes(b"")
    with pytest.raises(UserError, match="wrong checksum of frozen-"):
        load_run(folder)


def test_a_frozen_run_resumes_from_its_files(quick, monkeypatch):
    monkeypatch.setenv("CLGEN_BENCH_CHECKPOINT_SECONDS", "0")
    whole = quick("icarl", "whole", **OWN, freeze=True)
    save = type(whole).write_rows

    def stop_in_the_second_experience(folder, rows):
        save(folder, rows)
        if rows and rows[-1].experience == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(whole), "write_rows", stop_in_the_second_experience)
        quick("icarl", "broken", **OWN, freeze=True)
    assert_same_run(whole.path, quick("icarl", "broken", **OWN, freeze=True).path)
    assert len(list(Path("broken/models").glob("frozen-*"))) == 1


def test_a_users_network_is_known_by_its_code_and_not_by_its_path(quick):
    first = quick("finetune", backbone="own/nets.py:Tiny")
    assert "nets.py" not in first.record_file.read_text() and departures(first) == []
    write_networks("moved")
    assert quick("finetune", backbone="moved/nets.py:Tiny").path == first.path
    write_networks(features=7)
    with pytest.raises(UserError, match=r"backbone is Tiny@\w+ there, Tiny@\w+ here"):
        quick("finetune", first.path, backbone="own/nets.py:Tiny")
    with pytest.raises(UserError, match="another version of its code"):
        load_run(first, backbone="own/nets.py:Tiny")


def test_a_folder_is_opened_only_with_networks_that_the_user_gives(quick, cli):
    folder = quick("mergan-jtr", **OWN)
    assert "name it with --generator" in cli("sample", folder.path, "--backbone", OWN["backbone"]).err
    assert cli("sample", folder.path, "--backbone", OWN["backbone"], "--generator", OWN["generator"]).code == 0
    Path("trap.py").write_text("open('ran', 'w')")
    record = json.loads(folder.record_file.read_text())
    record["config"]["backbone"] = "trap.py:Trap"
    folder.write_record(record)
    assert "name it with --backbone" in cli("sample", folder.path).err
    assert not Path("ran").exists()


def test_a_strategy_and_a_network_from_two_folders_keep_their_own_files(quick):
    Path("mine.py").write_text(
        "from clgen_strategies.finetune import Finetune\n"
        "class Mine(Finetune):\n    def end(self):\n        import helper\n"
    )
    Path("helper.py").write_text("SCALE = 1")
    assert departures(quick("mine.py:Mine", **OWN)) == []
    Path("own/helper.py").write_text("SCALE = 2")
    with pytest.raises(UserError, match="cannot import both"):
        quick("mine.py:Mine", **OWN)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "own/nets.py:Maps"}, r"must give \(2, features\) for 2 images, not \(2, 1, 28, 28\)"),
        ({"backbone": "own/nets.py:Bare"}, r"must take the arguments \(shape, width\)"),
        ({"generator": "own/nets.py:Maps"}, "must have noise_size"),
        ({"flip": True}, "tiny does not say that this keeps its classes"),
        ({"memory": 5}, "at least the 6 classes"),
        ({"memory": 50, "exemplars": 5}, "set only one"),
    ],
)
def test_a_wrong_setting_is_refused_before_training(quick, settings, message):
    with pytest.raises(UserError, match=message):
        quick("introgan", **settings)
    assert not Path("results").exists()


class BuildsItsOwn(Finetune):
    def build(self):
        self.model = Classifier(self.shape, self.settings.width)


class Thaws(Finetune):
    def begin(self):
        self.model.requires_grad_(True)


class OwnGenerator(Finetune):
    def build(self):
        super().build()
        self.generator = Generator(self.shape, self.settings.width)


def test_unlike_networks_have_tables_of_their_own_and_none_holds_a_run_that_did_not_use_them(quick):
    quick("finetune")
    name = quick("finetune", backbone=OWN["backbone"]).read_record()["config"]["backbone"]
    assert departures(quick(BuildsItsOwn, backbone=OWN["backbone"])) == [f"did not use the backbone {name}"]
    assert sorted(load_results("results").backbone) == [name, f"{name} (not used)", "paper"]
    tables = compare(find_runs(["results"])[0], {})
    rows = {table.conditions.backbone: {entry.strategy for entry in table.entries} for table in tables}
    assert rows == {"paper": {"finetune", "BuildsItsOwn"}, name: {"finetune"}}


@pytest.mark.parametrize(
    ("strategy", "settings", "departure"),
    [
        ("dgm", {"generator": "resnet"}, "did not use the generator resnet"),
        (BuildsItsOwn, {"feature_gain": 30}, "did not use feature_gain=30"),
        (OwnGenerator, {"smooth_generator": True}, "did not use smooth_generator=true"),
        ("finetune", {"backbone": "own/nets.py:Loaded"}, "had pretrained weights"),
        (Thaws, {"backbone": OWN["backbone"], "freeze": True}, "did not keep the backbone frozen"),
    ],
)
def test_what_the_networks_really_were_is_measured(quick, strategy, settings, departure):
    assert departures(quick(strategy, **settings))[-1] == departure


class OlderThanTheSettings(Finetune):
    class Settings(Finetune.Settings):
        backbone: int = 8
        freeze: int = 0
        flip: bool = True

    def build(self):
        self.model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, self.settings.backbone))


def test_a_strategy_keeps_its_own_settings_of_the_same_names(quick):
    folder = quick(OlderThanTheSettings, backbone=9, freeze=3)
    assert folder.read_record()["measured"]["weights"] == 9 * (28 * 28 + 1)
    assert load_run(folder, OlderThanTheSettings).classes


def test_a_discriminator_of_its_own_needs_no_gain(quick):
    assert departures(quick("dgr", feature_gain=30, smooth_generator=True)) == []
