"""For each method, the thing that makes it that method."""

import copy
import subprocess
import sys

import pytest
import torch
from avalanche.core import SupervisedPlugin
from torch.nn import functional as F

from clgen_bench import Evaluation, apply, create_strategy, herding, load_benchmark
from clgen_bench.checkpoints.randomness import forked_rng
from clgen_strategies.dgm import SHARPEST, MaskedLayer
from clgen_strategies.intronet import class_distances
from tests.support import coded_benchmark, same_tensors, trained, weights_of


@pytest.fixture(scope="module")
def fashion(fmnist):
    """T-shirts and trousers, then bags and ankle boots."""
    return load_benchmark(fmnist, class_order=[0, 1, 8, 9], images_per_class=200)


def learn(name, benchmark, experiences=None, **settings):
    settings = {"iterations": 120, "width": 8, "precision": "float32"} | settings
    evaluator = Evaluation(benchmark, evaluations=1)
    strategy = create_strategy(name, benchmark, settings=settings, evaluator=evaluator, device="cpu")
    strategy.train(benchmark.train_stream[:experiences])
    return strategy


def old_accuracy(strategy, benchmark):
    test = benchmark.test_images(range(2))
    return (strategy.score_classes(test, 4).argmax(1) == test.labels).float().mean()


def drawn(strategy, labels=(0, 1) * 4):
    with forked_rng(0, strategy.device), strategy.inference():
        return strategy.draw(torch.tensor(labels))


def test_finetune_loses_the_old_classes(fashion):
    assert old_accuracy(learn("finetune", fashion), fashion) < 0.1


@pytest.mark.parametrize("name", ["introgan", "intronet", "joint", "subset", "icarl", "lwf", "er", "derpp"])
def test_the_old_classes_are_kept(fashion, name):
    assert old_accuracy(learn(name, fashion), fashion) > 0.75


@pytest.mark.parametrize("name", ["mergan-jtr", "dgr"])
def test_replay_alone_keeps_the_old_classes(fashion, name):
    assert old_accuracy(learn(name, fashion, iterations=250), fashion) > 0.5


@pytest.mark.parametrize(
    ("rule", "expected"), [("max", [25, 100]), ("min", [1, 100]), ("mean", [13, 100]), ("none", [9, 100])]
)
def test_selection_rules(rule, expected):
    anchors, labels = torch.tensor([[1.0], [5.0], [10.0]]), torch.tensor([0, 0, 1])
    assert class_distances(torch.zeros(1, 1), anchors, labels, 2, rule).tolist() == [expected]


@pytest.mark.parametrize("prototype", ["relative", "fixed", "multi"])
def test_prototypes_at_test(prototype):
    benchmark = coded_benchmark()
    strategy, test = trained("introgan", benchmark, 1, prototype=prototype), benchmark.test_images(range(2))
    features, anchors = apply(strategy.trunk, test), apply(strategy.trunk, strategy.model.memory.data).view(2, 20, -1)
    points = {"relative": anchors.mean(1, keepdim=True), "fixed": anchors[:, :1], "multi": anchors}[prototype]
    expected = -0.01 * (features[:, None, None] - points).square().sum(3).amin(2)
    torch.testing.assert_close(strategy.score_classes(test, 2), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *(("introgan", {"selection": rule}) for rule in ("min", "mean", "random", "none")),
        *(("introgan", {"exemplar_choice": choice}) for choice in ("image-kmeans", "feature-kmeans")),
        ("introgan", {"exemplars": 1}),
        ("introgan", {"refresh_every": 2}),
        ("introgan", {"share_fakes": True}),
        *(
            (name, {"init": init})
            for name in ("introgan", "mergan-jtr", "dgr")
            for init in ("random-all", "random-exclusive")
        ),
    ],
)
def test_each_ablation_changes_what_is_learnt(name, setting):
    benchmark = coded_benchmark(classes=4)
    usual, ablated = (weights_of(trained(name, benchmark, **settings).model) for settings in ({}, setting))
    assert not same_tensors(usual, ablated)


def test_feature_kmeans_picks_the_new_classes_exemplars_again():
    benchmark = coded_benchmark(train=60)
    options = {"exemplar_choice": "feature-kmeans", "exemplars": 5, "lr": 0.01}
    once, again = (trained("introgan", benchmark, 1, kmeans_every=every, **options) for every in (100, 3))
    assert not torch.equal(once.model.memory.data.images, again.model.memory.data.images)
    kept = again.model.memory.data.images
    again.train(benchmark.train_stream[1])
    assert torch.equal(again.model.memory.data.images[:10], kept)


class TrainingSets(SupervisedPlugin):
    def before_training_exp(self, strategy, **kwargs):
        self.labels = strategy.dataloader.data.labels


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("introgan", [50 + 20] * 4),
        ("intronet", [50] * 4),
        ("mergan-jtr", [50] * 4),
        ("esgr", [50] * 4),
        ("joint", [50] * 4),
        ("icarl", [20, 20, 50, 50]),
        ("finetune", [0, 0, 50, 50]),
    ],
)
def test_what_the_second_experience_trains_on(name, sizes):
    trained(name, coded_benchmark(classes=4, train=50), plugins=[sets := TrainingSets()])
    assert sets.labels.bincount().tolist() == sizes


def test_dgr_replays_under_its_solvers_labels():
    benchmark = coded_benchmark(classes=4, train=50)
    strategy = trained("dgr", benchmark, 1, plugins=[sets := TrainingSets()])
    strategy.model.head.bias.weight.data[1] = 1000
    strategy.train(benchmark.train_stream[1])
    assert sets.labels.bincount().tolist() == [0, 100, 50, 50]


def test_intronet_holds_introgans_exemplars():
    benchmark = coded_benchmark(train=60)
    gan, net, other = (
        trained(name, benchmark, seed=seed).model.memory.data.images
        for name, seed in (("introgan", 3), ("intronet", 3), ("intronet", 4))
    )
    assert torch.equal(gan, net)
    assert not torch.equal(gan, other)


def test_joint_is_charged_for_its_images_and_redraws_its_head():
    benchmark = coded_benchmark()
    joint, finetune = trained("joint", benchmark), trained("finetune", benchmark)
    assert joint.export_state().size - finetune.export_state().size == 6 * 24 * (28 * 28 + 8)
    strategy = trained("joint", benchmark, 1, lr=1e-9)
    head, trunk = strategy.model.head.rows.weight.clone(), strategy.model.trunk.layers[0].weight.clone()
    strategy.train(benchmark.train_stream[1])
    assert not torch.allclose(strategy.model.head.rows.weight[:2], head, atol=1e-3)
    assert torch.allclose(strategy.model.trunk.layers[0].weight, trunk, atol=1e-6)


def test_subset_fills_introgans_memory_and_trains_on_nothing_else():
    benchmark = coded_benchmark(train=120)
    subset = trained("subset", benchmark, plugins=[sets := TrainingSets()])
    spare = trained("introgan", benchmark).export_state().size - (subset.export_state().size - sets.labels.nbytes)
    assert 0 <= spare < 6 * (28 * 28 + 8)
    assert len(set(subset.memory.counts)) == 1
    assert torch.equal(sets.labels, subset.memory.data.labels)


def test_herding_picks_what_is_worked_out_on_paper():
    # The unit vectors' mean m is (0.32, 0.57). So w points at 61, 91, -11, 126 and 40 degrees in turn,
    # and the nearest vectors not yet taken are those at 50, 90, 0, 160 and 20.
    angles = torch.tensor([0.0, 20, 50, 75, 90, 160]).deg2rad()
    features = torch.stack([angles.cos(), angles.sin()], 1) * torch.arange(1.0, 7)[:, None]
    assert herding(features, 5).tolist() == [2, 4, 0, 5, 1]


def test_icarl_herds_and_predicts_by_exemplar_means_while_lwf_uses_the_network():
    benchmark = coded_benchmark(train=40)
    icarl, lwf, test = trained("icarl", benchmark, 2), trained("lwf", benchmark, 2), benchmark.test_images(range(4))
    assert same_tensors(weights_of(icarl.model), weights_of(lwf.model))
    last = benchmark.train_images(range(3, 4))
    assert torch.equal(icarl.memory.data.of_class(3).images, last[herding(apply(icarl.model.trunk, last), 20)].images)
    means = F.normalize(F.normalize(apply(icarl.model.trunk, icarl.memory.data)).view(4, 20, -1).mean(1))
    nearest = torch.cdist(F.normalize(apply(icarl.model.trunk, test)).double(), means.double()).argmin(1)
    assert torch.equal(icarl.score_classes(test, 4).argmax(1), nearest)
    assert torch.equal(lwf.score_classes(test, 4), apply(lwf.model, test))


class LastLoss(SupervisedPlugin):
    def before_backward(self, strategy, **kwargs):
        self.loss, self.scores = strategy.loss.item(), strategy.mb_output.detach()
        self.images, self.labels = strategy.mb_x, strategy.mb_y


def test_icarl_distils_the_previous_networks_sigmoids():
    benchmark = coded_benchmark()
    strategy = trained("icarl", benchmark, 1, plugins=[last := LastLoss()], lr=0.01)
    previous = copy.deepcopy(strategy.model)
    strategy.train(benchmark.train_stream[1])
    targets = torch.cat([previous(last.images).sigmoid(), F.one_hot(last.labels, 4)[:, 2:]], 1)
    assert last.loss == pytest.approx(F.binary_cross_entropy_with_logits(last.scores, targets).item())


def test_icarl_can_keep_its_own_sgd_schedule():
    strategy = trained("icarl", coded_benchmark(), 1, sgd_epochs=6, lr=0.1)
    assert (strategy.iteration, strategy.departure()) == (6 * 48 // 16, "6 epochs of SGD")


def test_derpp_holds_stored_images_to_their_old_scores():
    def drift(alpha):
        strategy = trained("derpp", coded_benchmark(), 2, alpha=alpha, iterations=40, lr=3e-3)
        assert strategy.old_scores.isnan().sum() == 40 * 2
        return (apply(strategy.model, strategy.memory.data[:40]) - strategy.old_scores[:40])[:, :2].square().mean()

    assert drift(alpha=1) < drift(alpha=0) / 5


def test_mergan_ra_holds_old_classes_to_the_previous_generator(fashion):
    def drift(alignment):
        strategy = learn("mergan-ra", fashion, 1, iterations=60, alignment=alignment)
        before = drawn(strategy)
        strategy.train(fashion.train_stream[1])
        return (drawn(strategy) - before).square().mean()

    assert drift(alignment=0.01) < drift(alignment=0) / 10


@pytest.mark.parametrize("size", [28, 32])
def test_esgr_never_changes_an_old_generator_and_keeps_the_surest_images(size):
    benchmark = coded_benchmark(size=size, train=40)
    strategy = trained("esgr", benchmark, 1, average=0.9)
    before, images = weights_of(strategy.generators), drawn(strategy)
    candidates = apply(strategy.model, benchmark.train_images(range(1))).softmax(1)[:, 0]
    assert apply(strategy.model, strategy.memory.data[:20]).softmax(1)[:, 0].min() >= candidates.median()
    strategy.train(benchmark.train_stream[1:])
    assert len(strategy.generators) == 6
    assert same_tensors(weights_of(strategy.generators[:2]), before)
    assert torch.equal(drawn(strategy), images)


def test_dgm_draws_old_classes_the_same_and_grows():
    benchmark = coded_benchmark()
    strategy = trained("dgm", benchmark, 1, iterations=9, lr=0.01, average=0.9)
    images, before = drawn(strategy), [(layer.weight.clone(), layer.reserved()) for layer in strategy.shared]
    strategy.train(benchmark.train_stream[1])
    for layer, (weight, reserved) in zip(strategy.shared, before, strict=True):
        assert 0 < reserved.float().mean() < 1
        assert layer.weight.numel() - weight.numel() >= reserved.sum()
        old_part = layer.weight[: weight.shape[0], : weight.shape[1]]
        assert torch.equal(old_part[reserved], weight[reserved])
        assert not torch.equal(old_part[~reserved], weight[~reserved])
    strategy.train(benchmark.train_stream[2])
    assert torch.equal(drawn(strategy), images)


def test_dgm_sparsity_reserves_fewer_weights():
    def share(sparsity):
        return trained("dgm", coded_benchmark(), 1, iterations=9, sparsity=sparsity).shared[0].reserved().float().mean()

    assert share(100) < share(0) - 0.1


def test_dgm_scales_the_masks_gradient():
    layer = MaskedLayer(1, 1)
    layer.open(1)
    layer.embedding.data.fill_(0.02)
    layer.soft_mask(scale=100, ceiling=SHARPEST).sum().backward()
    # The factor turns the slope of sigmoid(s e) into s_q times that of sigmoid(e).
    e = torch.tensor(0.02)
    torch.testing.assert_close(layer.embedding.grad, torch.full((1, 1, 4, 4), SHARPEST * e.sigmoid() * (-e).sigmoid()))


def test_ddgr_guidance_raises_the_probability_of_the_wanted_class(fashion):
    strategy = learn("ddgr", fashion, 1, iterations=40, unet_width=8, sampling_steps=8)
    labels = torch.arange(2).repeat(32)

    def probability(guidance):
        strategy.settings = strategy.settings.model_copy(update={"guidance": guidance})
        return strategy.model(drawn(strategy, labels.tolist())).softmax(1)[range(64), labels].mean()

    assert probability(1) > probability(0) + 0.02


def test_ddgr_without_its_library_says_what_to_install():
    code = "import sys; sys.modules['diffusers'] = None; from clgen_bench.cli import main; main(['check', 'ddgr'])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "pip install 'diffusers" in result.stderr
