"""Risk extrapolation (Krueger et al. 2021): the domains' risks should be equal."""

from typing import Annotated

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from adaptctl.methods.generalization.annealed import AnnealedPenalty
from adaptctl.settings.search import CountsSteps, Hyperparameters, LogUniform


class VrexSearch(Hyperparameters):
    vrex_lambda: Annotated[NonNegativeFloat, LogUniform(-1, 5)] = 10.0
    vrex_penalty_anneal_iters: Annotated[NonNegativeInt, LogUniform(0, 4, whole=True), CountsSteps] = 500


class Vrex(AnnealedPenalty):
    search = VrexSearch
    compares_domains = True

    def schedule(self) -> tuple[int, float]:
        return self.hparams.vrex_penalty_anneal_iters, self.hparams.vrex_lambda

    def penalty(self, logits: Tensor, labels: Tensor, risks: Tensor) -> Tensor:
        return risks.var(correction=0)
