import numpy as np
import pytest
import torch
from PIL import Image

from clgen_bench import Classifier, Evaluation, FidSettings, ImageSet, Strategy, run
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.scorer import DEFAULT
from tests.support import class_of, coded_benchmark, coded_definition, same_tensors, trained


class Oracle(Strategy):
    """Knows each class by its mean grey level, and draws the very images that it was given."""

    def build(self):
        self.model, self.kept = Classifier(self.shape, 1), []

    def begin(self):
        self.kept += [self.data.of_class(label).floats() for label in range(self.old_classes, self.classes)]

    def predictor(self):
        levels = torch.stack([images.mean() for images in self.kept])
        return lambda images: -(images.mean((1, 2, 3))[:, None] - levels).abs()

    def draw(self, labels):
        return torch.stack([self.kept[label][row % 6] for row, label in enumerate(labels)])


def test_scores_grids_and_fid_rows_all_name_the_same_class(small_fid):
    settings = {"class_order": [7, 2, 9, 0], "fid": small_fid}
    folder = run(coded_definition(classes=10, train=6), Oracle, profile="smoke", settings=settings)
    rows = [row for row in folder.read_rows() if row.experience == 2]
    names = ["hen", "cat", "jay", "ant"]
    assert [(row.class_name, row.variant, row.value) for row in rows if row.metric == "confusion"] == [
        (n, n, 8) for n in names
    ]
    assert {row.class_name: row.value for row in rows if row.metric == "fid"} == pytest.approx(
        dict.fromkeys(names, 0), abs=1e-6
    )
    assert class_of(torch.tensor(np.array(Image.open(folder.grid_file(2)))).view(4, 1, 28, -1)).tolist() == [7, 2, 9, 0]
    assert (folder.summary["ta_acc"], folder.summary["forgetting"]) == (100, 0)


def test_a_class_that_is_never_drawn_is_scored_against_the_pool(small_fid):
    class Collapsed(Strategy):
        build, begin, predictor = Oracle.build, Oracle.begin, Oracle.predictor

        def draw_any(self, count):
            return self.kept[0][torch.arange(count) % 6]

    benchmark = coded_benchmark(train=6)
    rows = trained(
        Collapsed, benchmark, 1, evaluator=Evaluation(benchmark, fid=FidSettings(**small_fid))
    ).evaluator.rows
    assert {row.class_name: row.value for row in rows if row.metric == "samples"} == {"ant": 12, "bee": 0}
    fids = {row.class_name: row.value for row in rows if row.metric == "fid"}
    assert fids["bee"] > 10 * fids["ant"]


def test_the_pool_does_not_depend_on_how_the_classes_are_interleaved(small_fid):
    benchmark = coded_benchmark(train=6)
    meter = ImageMeter(benchmark, FidSettings(**small_fid), torch.device("cpu"))
    images = torch.randint(256, (24, *benchmark.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    drawn = ImageSet(images, torch.arange(24) % 2)
    in_folders = drawn.of_class(0) + drawn.of_class(1)
    first, second = (list(meter.measure(each, 2, 0, DEFAULT)) for each in (drawn, in_folders))
    assert first == second


def test_exactly_the_test_images_are_scored():
    benchmark = coded_benchmark(classes=2, train=20, test=[130, 135])
    rows = trained("finetune", benchmark, evaluator=Evaluation(benchmark), iterations=7).evaluator.rows
    assert sum(row.value for row in rows if row.metric == "confusion") == 265
    assert [row.iteration for row in rows if row.metric == "accuracy"] == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(("name", "size"), [("introgan", 28), ("introgan", 64), ("dgr", 32), ("icarl", 28)])
def test_evaluating_more_often_changes_no_weight(small_fid, name, size):
    benchmark = coded_benchmark(classes=4, size=size, train=6)
    fid = None if name == "icarl" else FidSettings(**small_fid)
    evaluators = (Evaluation(benchmark, evaluations=1), Evaluation(benchmark, evaluations=4, fid=fid))
    rare, often = (trained(name, benchmark, evaluator=evaluator, average=0.9, shift=1) for evaluator in evaluators)
    assert same_tensors(rare.export_state().tensors, often.export_state().tensors)
