"""What the loop trains."""

import torch
from torch import Tensor, nn

from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute
from adaptctl.settings.loop import LoopSettings, StepSettings
from adaptctl.training.inputs import Batch, BatchStream, Inputs
from adaptctl.training.stream import Stream


class BaseObjective[Item](nn.Module):
    """Networks and their losses. Whatever must survive an interruption is a parameter or a buffer."""

    def batches(self, settings: StepSettings, seed: int) -> Stream[Item]:
        raise NotImplementedError

    def rates(self, settings: StepSettings) -> dict[nn.Parameter, float]:
        """The learning rate of each parameter that does not have `settings.lr`."""
        raise NotImplementedError

    def optimizer_options(self) -> dict[nn.Parameter, dict[str, object]]:
        """For the parameters that need others than the settings', such as Adam's `betas`."""
        return {}

    def start_step(self, done: int, optimizer: torch.optim.Optimizer) -> None:
        """Called before each step, with the number of those that are done."""

    def start_epoch(self, epoch: int) -> None:
        """Called before each pass over the batches."""

    def losses(self, batch: Item, progress: float) -> dict[str, Tensor]:
        """Named, weighted scalars, whose sum is minimised. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        """Called after step number `step`, counted from 1. Returns any metrics to record."""
        return {}

    @property
    def has_failed(self) -> bool:
        """Whether further steps would be wasted."""
        return False


class Objective(BaseObjective[Batch]):
    """A classifier and its losses."""

    def __init__(self, classifier: Classifier, inputs: Inputs, compute: Compute) -> None:
        super().__init__()
        self.classifier = classifier
        self.inputs = inputs
        self.compute = compute

    def batches(self, settings: StepSettings, seed: int) -> Stream[Batch]:
        return BatchStream(self.inputs, settings.batch_size, seed, self.compute.device)

    def rates(self, settings: StepSettings) -> dict[nn.Parameter, float]:
        assert isinstance(settings, LoopSettings)
        helpers = set(self.parameters()) - set(self.classifier.parameters())
        return dict.fromkeys(helpers, settings.helper_lr) | dict.fromkeys(
            self.classifier.trunk.parameters(), settings.trunk_lr
        )

    def infer(self, inputs: Inputs, most: int | None = None) -> tuple[Tensor, Tensor]:
        """Embeddings and logits of `inputs`, or the first `most`, as in evaluation."""
        was_training = self.classifier.training
        self.classifier.eval()
        with torch.no_grad(), self.compute.autocast():
            batches = torch.arange(len(inputs))[:most].split(inputs.evaluation_batch_size)
            embeddings = torch.cat(
                [self.classifier.embed(inputs.take(batch).to(self.compute.device)) for batch in batches]
            )
            logits = self.classifier.classify(embeddings)
        self.classifier.train(was_training)
        return embeddings, logits
