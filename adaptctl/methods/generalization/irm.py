"""Invariant risk minimisation (Arjovsky et al. 2019): no domain may gain by rescaling the logits."""

from typing import Annotated

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from adaptctl.methods.generalization.annealed import AnnealedPenalty
from adaptctl.methods.losses import irm_penalty
from adaptctl.settings.search import CountsSteps, Hyperparameters, LogUniform


class IrmSearch(Hyperparameters):
    irm_lambda: Annotated[NonNegativeFloat, LogUniform(-1, 5)] = 100.0
    irm_penalty_anneal_iters: Annotated[NonNegativeInt, LogUniform(0, 4, whole=True), CountsSteps] = 500


class Irm(AnnealedPenalty):
    search = IrmSearch

    def schedule(self) -> tuple[int, float]:
        return self.hparams.irm_penalty_anneal_iters, self.hparams.irm_lambda

    def penalty(self, logits: Tensor, labels: Tensor, risks: Tensor) -> Tensor:
        return irm_penalty(self.by_domain(logits), self.by_domain(labels))
