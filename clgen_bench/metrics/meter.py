"""Measures a generator's images with any metrics, under one FID definition."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from clgen_bench.checkpoints.randomness import derive_seed, forked_rng
from clgen_bench.config.protocol import FidSettings
from clgen_bench.data.images import ImageSet
from clgen_bench.data.stream import Benchmark
from clgen_bench.devices.arithmetic import exact_arithmetic
from clgen_bench.errors import UserError
from clgen_bench.metrics.chosen import Chosen
from clgen_bench.metrics.extractors import Extractor
from clgen_bench.metrics.fid import floor
from clgen_bench.metrics.interface import ClassMetric, ClassSamples, SampleMetric, Samples
from clgen_bench.metrics.real import RealImages
from clgen_bench.store.rows import Measurement

_CPU = torch.device("cpu")


class ImageMeter:
    def __init__(self, benchmark: Benchmark, settings: FidSettings, device: torch.device) -> None:
        for label, name in enumerate(benchmark.classes):
            if len(benchmark.train_images(range(label, label + 1))) < 2:
                raise UserError(f"FID needs two training images of class {name!r}; add one, or run with --fid none")
        self.benchmark, self.samples = benchmark, settings.samples
        self.extractor = Extractor(settings, device)
        self.definition = self.extractor.definition | {"samples": settings.samples, "real": "all training images"}
        digest = hashlib.sha256(json.dumps(self.definition, sort_keys=True).encode()).hexdigest()
        self.variant = f"{settings.extractor}-{settings.samples}-{digest[:6]}"
        self._floors: dict[tuple[int, int], float] = {}
        self._latest: dict[int, tuple[bytes, torch.Tensor]] = {}
        """For each label, the digest and the features of the images that were last measured."""

    def measure(self, drawn: ImageSet, experience: int, seed: int, chosen: Sequence[Chosen]) -> Iterator[Measurement]:
        real = RealImages(self.benchmark, self.extractor, self.benchmark.seen[experience - 1])
        drawn, seed = drawn.to(_CPU), derive_seed(seed, "fid", experience)
        metrics = {}
        for each in chosen:
            with forked_rng(seed, self.extractor.device), exact_arithmetic(self.extractor.device):
                metrics[each] = each.create(real)
        kept = []
        for label, name in enumerate(real.classes):
            own, class_seed = drawn.of_class(label), derive_seed(seed, label)
            # Dropping a class that is never drawn would reward a generator for forgetting it.
            with forked_rng(class_seed, _CPU):
                images = own.images if len(own) >= 2 else self._of_any_class(drawn)
            samples = ClassSamples(images, torch.full((len(images),), label), self._features(images, label), label)
            for each, metric in metrics.items():
                if isinstance(metric, ClassMetric):
                    yield from self._score(each, metric, samples, class_seed, name)
            for fact, value in self._facts(real, samples, len(own)).items():
                yield Measurement(fact, value, self.variant, class_name=name)
            first = slice(SampleMetric.MOST_PER_CLASS if len(own) >= 2 else 0)
            kept.append([part[first].clone() for part in (samples.images, samples.labels, samples.features)])
        together = Samples(*map(torch.cat, zip(*kept, strict=True)))
        for each, metric in metrics.items():
            if isinstance(metric, SampleMetric):
                yield from self._score(each, metric, together, seed)

    def _features(self, images: torch.Tensor, label: int) -> torch.Tensor:
        """Those of a frozen class are computed once, unless they are too many to keep."""
        if len(images) > SampleMetric.MOST_PER_CLASS:
            return self.extractor(images)
        digest = hashlib.sha256(images.contiguous().numpy().data).digest()
        if label not in self._latest or self._latest[label][0] != digest:
            self._latest[label] = digest, self.extractor(images)
        return self._latest[label][1]

    def _of_any_class(self, drawn: ImageSet) -> torch.Tensor:
        """The same ones whether the images come as they were drawn or from class folders."""
        return drawn.images[drawn.labels.argsort(stable=True)[torch.randperm(len(drawn))[: self.samples]]]

    def _score(
        self, chosen: Chosen, metric: Any, samples: Samples, seed: int, class_name: str | None = None
    ) -> list[Measurement]:
        with forked_rng(seed, self.extractor.device), exact_arithmetic(self.extractor.device):
            value = chosen.score(metric, samples)
        return (
            [] if value is None else [Measurement(chosen.name, value, chosen.variant(self.variant), None, class_name)]
        )

    def _facts(self, real: RealImages, samples: ClassSamples, drawn: int) -> dict[str, float]:
        """What a class's FID must be read with."""
        label, originals = samples.label, len(real.train_images(samples.label))
        facts: dict[str, float] = {"samples": drawn, "real": originals}
        if originals >= 4:
            count = min(len(samples.images), originals // 2)
            if (label, count) not in self._floors:
                with forked_rng(derive_seed("floor", real.classes[label]), _CPU):
                    self._floors[label, count] = floor(real.train_features(label), count)
            facts["fid_floor"] = self._floors[label, count]
        return facts
