"""All the data on the shared network: a classifier that keeps every real image, and is charged for them."""

from clgen_bench import ClassInitialisation, ExemplarMemory, Strategy


class Joint(Strategy):
    bound = "upper"

    def build(self) -> None:
        self.model = self.make_classifier()
        self.plugins += [ExemplarMemory(per_class=None, when="end"), ClassInitialisation("random-exclusive")]
