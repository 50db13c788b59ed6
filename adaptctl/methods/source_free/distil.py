"""Teaching an ordinary model the answers that were worked out for a whole site at once."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.adaptation.auto import consensus_targets
from adaptctl.methods.interface import Outcome, Setup
from adaptctl.training.inputs import Batch
from adaptctl.training.objective import Objective


class Distillation(Objective):
    targets: Tensor
    """[images, classes]: each row is probabilities times the weight of its image."""

    def __init__(self, setup: Setup, targets: Tensor) -> None:
        super().__init__(setup.classifier, setup.inputs, setup.trainer.compute)
        self.register_buffer("targets", targets)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.classifier(batch.inputs)
        return {"distillation": functional.cross_entropy(logits, self.targets[batch.indices])}


def distil(setup: Setup, objective: Distillation) -> None:
    setup.classifier.set_trainable(setup.settings.adapt, neck=True, hypothesis=False)
    setup.trainer.fit(objective, setup.settings.adapt, "distillation")


def auto_with_trunk(setup: Setup) -> Outcome:
    """`auto` where the trunk learns too, or sees augmented images."""
    targets = consensus_targets(setup.survey, setup.consensus, len(setup.inputs))
    distil(setup, Distillation(setup, torch.from_numpy(targets)))
    return Outcome()
