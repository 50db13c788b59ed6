"""CORAL (Sun and Saenko 2016) and MMD (Li et al. 2018) between each pair of training domains."""

from itertools import combinations
from typing import Annotated

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.losses import coral, mmd
from adaptctl.settings.search import Hyperparameters, LogUniform
from adaptctl.training.inputs import Batch

KERNEL_GAMMAS = (0.001, 0.01, 0.1, 1, 10, 100, 1000)


class MomentSearch(Hyperparameters):
    mmd_gamma: Annotated[NonNegativeFloat, LogUniform(-1, 1)] = 1.0


class Coral(Erm):
    search = MomentSearch
    aligns_embeddings = compares_domains = True

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        return coral(first, second)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        embeddings = self.classifier.embed(batch.inputs)
        losses = self.supervised(self.classifier.classify(embeddings), batch)
        pairs = combinations(self.by_domain(self.at_unit_scale(embeddings)), 2)
        with torch.autocast(embeddings.device.type, enabled=False):
            if distances := [self.distance(*pair) for pair in pairs]:
                losses["penalty"] = self.hparams.mmd_gamma * torch.stack(distances).mean()
        return losses


class Mmd(Coral):
    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        return mmd(first, second, KERNEL_GAMMAS)
