"""DANN (Ganin and Lempitsky, ICML 2015): a domain identifier behind a reversed gradient."""

import torch
from torch import Tensor

from adaptctl.methods.alignment.adversary import Identifier
from adaptctl.methods.alignment.joint import JointTraining
from adaptctl.methods.interface import Setup
from adaptctl.methods.losses import ramp, reverse_gradient
from adaptctl.training.inputs import Batch


class Dann(JointTraining):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.identifier = Identifier(self.space.width)

    def terms(self, source: Tensor, site: Tensor, batch: Batch, progress: float) -> dict[str, Tensor]:
        vectors = self.space(self.classifier, torch.cat([source, site]))
        source, site = reverse_gradient(vectors, self.weight * ramp(progress)).chunk(2)
        loss, _ = self.identifier.own_loss(source, torch.zeros_like(batch.indices), site)
        return {"domain": loss / 2}
