"""LwF (Li and Hoiem 2016) as the IntroGAN paper runs it: iCaRL's training and exemplars, and the network's arg max."""

from clgen_bench import Predictor
from clgen_strategies.icarl import ICaRL


class LwF(ICaRL):
    def predictor(self) -> Predictor:
        return self.model
