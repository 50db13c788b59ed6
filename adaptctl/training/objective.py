"""What the loop trains."""

import torch
from torch import Tensor, nn

from adaptctl.models.classifier import Classifier
from adaptctl.training.devices import Compute
from adaptctl.training.inputs import Batch, Inputs


class Objective(nn.Module):
    """A classifier and its losses. Whatever must survive an interruption is a parameter or a buffer."""

    def __init__(self, classifier: Classifier, inputs: Inputs, compute: Compute) -> None:
        super().__init__()
        self.classifier = classifier
        self.inputs = inputs
        self.compute = compute

    def start_epoch(self, epoch: int) -> None:
        """Called before each pass over `inputs`."""

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Named, weighted scalars, whose sum is minimised. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        """Called after step number `step`, counted from 1. Returns any metrics to record."""
        return {}

    def infer(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Embeddings and logits of all `inputs`, in inference mode and on the evaluation view."""
        was_training = self.classifier.training
        self.classifier.eval()
        with torch.no_grad(), self.compute.autocast():
            batches = torch.arange(len(inputs)).split(inputs.evaluation_batch_size)
            embeddings = torch.cat(
                [self.classifier.embed(inputs.take(batch).to(self.compute.device)) for batch in batches]
            )
            logits = self.classifier.classify(embeddings)
        self.classifier.train(was_training)
        return embeddings, logits
