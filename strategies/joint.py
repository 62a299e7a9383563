"""The upper bound: a classifier that keeps every real image, and is charged for them."""

from clgen_bench import Classifier, ClassInitialisation, ExemplarMemory, Strategy


class Joint(Strategy):
    bound = "upper"

    def build(self) -> None:
        self.model = Classifier(self.shape, self.settings.width)
        self.plugins += [ExemplarMemory(per_class=None, when="end"), ClassInitialisation("random-exclusive")]
