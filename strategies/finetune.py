"""The lower bound: a classifier trained on the new classes alone."""

from clgen_bench import ClassInitialisation, Strategy


class Finetune(Strategy):
    bound = "lower"

    def build(self) -> None:
        self.model = self.make_classifier()
        self.plugins += [ClassInitialisation()]
