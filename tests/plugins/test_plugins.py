import torch
from avalanche.core import SupervisedPlugin
from hypothesis import given
from hypothesis import strategies as st

from clgen_bench import ExemplarMemory, GenerativeReplay, ImageSet, create_strategy, nearest_to_centres
from clgen_bench.plugins.initialisation import start_from_donors
from tests.support import class_of, coded_benchmark, smoke, trained, weights_of


class Painter:
    """Draws each class's grey level."""

    def draw(self, labels):
        self.asked = getattr(self, "asked", 0) + len(labels)
        return ((24 * labels + 8) / 127.5 - 1).view(-1, 1, 1, 1).expand(-1, 1, 28, 28)


class AtTheStart(SupervisedPlugin):
    def before_training_epoch(self, strategy, **kwargs):
        self.training_set, self.weights = strategy.dataloader.data, weights_of(strategy.model)


def test_replay_gives_each_old_class_the_mean_size_under_its_own_label():
    benchmark = coded_benchmark(train=[10, 20, 30, 40, 20, 30])
    for replay, asked in ((GenerativeReplay(Painter()), 150), (GenerativeReplay(Painter(), distinct=3), 18)):
        trained("finetune", benchmark, plugins=[replay, start := AtTheStart()])
        assert start.training_set.labels.bincount().tolist() == [25, 25, 25, 25, 20, 30]
        assert torch.equal(class_of(start.training_set.images), start.training_set.labels)
        assert replay.source.asked == asked


def test_dgr_replays_a_hundred_images_a_class_in_the_papers_profile_at_28_pixels():
    for size, replayed in ((28, 200), (32, 48)):
        benchmark, start = coded_benchmark(size=size), AtTheStart()
        small = {"iterations": 1, "width": 2, "batch_size": 4}
        strategy = create_strategy("dgr", benchmark, profile="paper", settings=small, plugins=[start], device="cpu")
        strategy.train(benchmark.train_stream[:2])
        assert len(start.training_set) == 48 + replayed


def test_a_new_row_is_its_donors_plus_noise_and_a_bias_is_copied():
    torch.manual_seed(0)
    rows, bias = torch.randn(4, 5000) * 3, torch.tensor([1.0, 2, 0, 0])
    before = rows.clone()
    old_scores = torch.tensor([[0, 1], [0, 1], [1, 0], [1, 0], [1, 0], [0, 1]])
    start_from_donors([rows, bias], old_scores, labels=torch.tensor([2, 2, 2, 3, 3, 3]))
    assert bias.tolist() == [1, 2, 2, 1]
    assert torch.equal(rows[:2], before[:2])
    torch.testing.assert_close((rows[2:] - before[[1, 0]]).std(1), torch.full((2,), 1.5), atol=0.1, rtol=0)


def test_each_initialisation_keeps_what_it_should():
    benchmark, kept = coded_benchmark(), {}
    for init in ("improved", "random-exclusive", "random-all"):
        strategy = trained("mergan-jtr", benchmark, 1, plugins=[start := AtTheStart()], init=init)
        before = weights_of(strategy.model)
        strategy.train(benchmark.train_stream[1])
        names = ("trunk.layers.0.weight", "head.rows.weight")
        kept[init] = [torch.equal(before[name], start.weights[name][: len(before[name])]) for name in names]
    assert kept == {"improved": [True, True], "random-exclusive": [True, False], "random-all": [False, False]}


def test_random_exclusive_redraws_the_generators_first_layer_where_the_label_enters_it():
    kept = {}
    for name, size in (("mergan-jtr", 28), ("mergan-jtr", 32), ("dgr", 28)):
        benchmark = coded_benchmark(size=size)
        strategy = trained(name, benchmark, 1, init="random-exclusive", lr=1e-9)
        before = weights_of(strategy.generator)
        strategy.train(benchmark.train_stream[1])
        after = weights_of(strategy.generator)
        layers = ("project.weight", "stages.0.layer.weight")
        kept[name, size] = [torch.allclose(before[layer], after[layer], atol=1e-6) for layer in layers]
    assert kept == {("mergan-jtr", 28): [False, True], ("mergan-jtr", 32): [True, True], ("dgr", 28): [True, True]}


def test_the_generators_label_rows_start_from_the_classifiers_choice():
    benchmark = coded_benchmark()
    strategy = trained("mergan-jtr", benchmark, 1, lr=1e-9)
    strategy.model.head.bias.weight.data[1] = 1000
    strategy.train(benchmark.train_stream[1])
    likeness = strategy.generator.label_rows.weight.corrcoef()[2:, :2]
    assert (likeness[:, 1] > 0.8).all()
    assert (likeness[:, 0].abs() < 0.3).all()


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(1, 7))
def test_a_sample_of_the_memory_has_a_few_different_images_of_each_class(counts, few):
    memory, labels = ExemplarMemory(), torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    memory.data, memory.counts = ImageSet(torch.arange(len(labels)), labels), tuple(counts)
    sample = memory.sample(few)
    assert sample.labels.bincount().tolist() == [min(few, count) for count in counts]
    assert torch.equal(labels[sample.images], sample.labels)
    assert len(sample.images.unique()) == len(sample)


def test_kmeans_picks_the_real_points_nearest_the_centres():
    points = torch.tensor([[0.0], [1], [2], [50], [51], [52], [100], [101], [102]])
    assert nearest_to_centres(points, 3).tolist() == [1, 4, 7]


def test_the_memory_holds_copies_and_not_views_of_the_dataset():
    benchmark = coded_benchmark(train=60)
    strategy = smoke("er", benchmark)
    strategy.train(benchmark.train_stream[0])
    assert strategy.memory.data.images.untyped_storage().nbytes() == 40 * 28 * 28
    assert len(strategy.data) == 0
