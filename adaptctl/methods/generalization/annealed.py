"""What IRM and VREx share: a penalty whose weight jumps from 1 partway through the run."""

import torch
from torch import Tensor

from adaptctl.methods.generalization.erm import Erm
from adaptctl.training.inputs import Batch


class AnnealedPenalty(Erm):
    def schedule(self) -> tuple[int, float]:
        """The step of the jump, and the weight after it."""
        raise NotImplementedError

    def penalty(self, logits: Tensor, labels: Tensor, risks: Tensor) -> Tensor:
        raise NotImplementedError

    def start_step(self, done: int, optimizer: torch.optim.Optimizer) -> None:
        super().start_step(done, optimizer)
        if done == self.schedule()[0]:  # Adam's moments are of the old loss's scale
            optimizer.state.clear()

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.classifier(batch.inputs)
        risks, (jump, weight) = self.risks(logits, batch), self.schedule()
        penalty = self.penalty(logits, self.labels[batch.indices], risks)
        return self.fitting(risks.mean()) | {"penalty": (weight if self.step >= jump else 1) * penalty}
