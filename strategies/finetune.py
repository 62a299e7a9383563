"""The lower bound: a classifier trained on the new classes alone."""

from clgen_bench import Classifier, ClassInitialisation, Strategy


class Finetune(Strategy):
    bound = "lower"

    def build(self) -> None:
        self.model = Classifier(self.shape, self.settings.width)
        self.plugins += [ClassInitialisation()]
