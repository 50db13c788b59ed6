"""Group DRO (Sagawa et al. 2020): weight flows to the domains that do worst."""

from typing import Annotated

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from adaptctl.hardware import process_place
from adaptctl.methods.generalization.erm import Erm
from adaptctl.settings.search import Hyperparameters, LogUniform
from adaptctl.training.inputs import Batch


class GroupDroSearch(Hyperparameters):
    groupdro_eta: Annotated[NonNegativeFloat, LogUniform(-3, -1)] = 0.01


class GroupDro(Erm):
    search = GroupDroSearch
    compares_domains = True
    log_weights: Tensor

    def build(self) -> None:
        self.register_buffer("log_weights", torch.zeros(self.domain_count))

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        risks = self.risks(self.classifier(batch.inputs), batch)
        passes = self.settings.accumulate // process_place().size
        self.log_weights += self.hparams.groupdro_eta * risks.detach() / passes
        return self.fitting((self.log_weights.softmax(dim=0) * risks).sum())
