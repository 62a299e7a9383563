"""The metrics that one run measures at each experience's end, whether it is training, finished or imported."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.data.images import ImageSet
from clgen_bench.data.stream import Benchmark
from clgen_bench.learners.contract import Learner
from clgen_bench.metrics.chosen import Chosen
from clgen_bench.metrics.copies import Copies
from clgen_bench.metrics.drawing import FidSamples
from clgen_bench.metrics.fid import Fid, Kid, Precision, Recall
from clgen_bench.metrics.interface import Predictions
from clgen_bench.metrics.meter import ImageMeter
from clgen_bench.metrics.recognition import Cas, CasCeiling, Fidelity
from clgen_bench.store.rows import Measurement, Row, Summary, mean_at

DEFAULT = [Chosen(cls.name, cls) for cls in (Fid, Copies, Fidelity, Cas, CasCeiling)]
BUILT_IN = [*DEFAULT, *(Chosen(cls.name, cls) for cls in (Kid, Precision, Recall))]


Key = tuple[str, str | None]
"""The metric and the variant of a score's rows."""


def scores_on_test_images(learner: Learner, benchmark: Benchmark, experience: int) -> Tensor:
    """The learner's class scores for the test images of the classes seen."""
    classes = benchmark.seen[experience - 1]
    with forked_rng(0, learner.device):
        return learner.score_classes(benchmark.test_images(range(classes)).to(learner.device), classes).float().cpu()


class Scorer:
    """Without `fid`, it leaves out the metrics of images."""

    def __init__(
        self,
        benchmark: Benchmark,
        fid: ImageMeter | None,
        extras: Sequence[Chosen] = (),
        usual: Sequence[Chosen] = DEFAULT,
    ) -> None:
        self.benchmark, self.fid, self.fid_variant = benchmark, fid, fid.variant if fid else None
        self.extras = [each for each in extras if fid or not each.of_images]
        self.metrics = list(dict.fromkeys([*(usual if fid else []), *self.extras]))
        self._samples = FidSamples(benchmark, fid.samples if fid else 0)

    @property
    def keys(self) -> set[Key]:
        return {(each.name, each.variant(self.fid_variant)) for each in self.metrics}

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """Of the users' metrics."""
        return [each.definition(self.fid_variant) for each in self.extras if each.code]

    def measure_learner(
        self, learner: Learner, experience: int, source: Any = None, but: Collection[Key] = ()
    ) -> Iterator[Measurement]:
        drawn = partial(self._samples.draw, learner, experience, source)
        scores = partial(scores_on_test_images, learner, self.benchmark, experience)
        return self.measure(experience, learner.seed, scores, drawn, but)

    def measure(
        self,
        experience: int,
        seed: int,
        class_scores: Callable[[], Tensor],
        drawn: Callable[[], ImageSet],
        but: Collection[Key] = (),
    ) -> Iterator[Measurement]:
        """It asks for the learner's class scores and images only if a metric needs them."""
        wanted = [each for each in self.metrics if (each.name, each.variant(self.fid_variant)) not in but]
        if of_predictions := [each for each in wanted if not each.of_images]:
            classes, scores = self.benchmark.seen[experience - 1], class_scores().float()
            labels = self.benchmark.test_images(range(classes)).labels
            for each in of_predictions:
                with forked_rng(derive_seed(seed, "metric", experience), torch.device("cpu")):
                    value = each.score(each.create(), Predictions(scores, labels, self.benchmark.classes[:classes]))
                if value is not None:
                    yield Measurement(each.name, value, each.variant(None))
        if self.fid and (of_images := [each for each in wanted if each.of_images]):
            yield from self.fid.measure(drawn(), experience, seed, of_images)

    def summary(self, rows: Sequence[Row]) -> Summary:
        """Of the metrics that were asked for."""
        last = max((row.experience for row in rows), default=0)
        return {
            f"final_{each.name}": mean_at(
                (row for row in rows if row.metric == each.name), last, each.variant(self.fid_variant)
            )
            for each in self.extras
        }
