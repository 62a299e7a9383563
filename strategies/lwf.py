"""LwF.MC (Li and Hoiem 2016, as Rebuffi et al. run it): trained as iCaRL is, predicting by the network's arg max."""

from clgen_bench import Predictor
from clgen_strategies.icarl import ICaRL


class LwF(ICaRL):
    def predictor(self) -> Predictor:
        return self.model
