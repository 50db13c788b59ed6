"""Mixup between domains (Yan et al. 2020). Behind a frozen trunk it mixes features, and else pixels."""

from typing import Annotated

import torch
from pydantic import PositiveFloat
from torch import Tensor

from adaptctl.methods.generalization.erm import Erm
from adaptctl.settings.search import Hyperparameters, LogUniform
from adaptctl.training.inputs import Batch


class MixupSearch(Hyperparameters):
    mixup_alpha: Annotated[PositiveFloat, LogUniform(-1, 1)] = 0.2


class Mixup(Erm):
    search = MixupSearch

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        count, alpha, device = self.domain_count, self.hparams.mixup_alpha, batch.inputs.device
        ring = self.by_domain(torch.arange(len(batch.inputs)))[torch.randperm(count)]
        # Shifted within the batch too, so that a lone domain mixes with itself.
        own, other = ring.flatten().to(device), ring.roll((-1, 1), (0, 1)).flatten().to(device)
        shares = torch.distributions.Beta(alpha, alpha).sample((count,))
        shares = shares.repeat_interleave(ring.shape[1]).to(device)
        inputs, labels = batch.inputs.float(), self.labels[batch.indices]
        logits = self.classifier(inputs[other].lerp(inputs[own], shares.view(-1, *[1] * (inputs.ndim - 1))))
        return self.fitting(
            self.errors(logits, labels[other]).lerp(self.errors(logits, labels[own]), shares).mean()
        )
