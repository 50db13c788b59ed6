"""Empirical risk minimisation: cross-entropy over all source images."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.models.classifier import Classifier, LinearNeck
from adaptctl.settings.schema import TrainSettings
from adaptctl.training.devices import Compute
from adaptctl.training.inputs import Batch, FeatureInputs, Inputs
from adaptctl.training.loop import Trainer
from adaptctl.training.objective import Objective

EVALUATIONS = 10


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Tensor


NOTHING = Labelled(FeatureInputs(torch.zeros(0)), torch.zeros(0))


class Erm(Objective):
    labels: Tensor
    class_weights: Tensor
    best_accuracy: Tensor

    def __init__(
        self,
        classifier: Classifier,
        training: Labelled,
        held_out: Labelled,
        settings: TrainSettings,
        compute: Compute,
    ) -> None:
        super().__init__(classifier, training.inputs, compute)
        self.held_out = held_out
        self.settings = settings
        counts = training.labels.bincount().float()
        weights = counts.mean() / counts if settings.balance_classes else torch.ones_like(counts)
        self.register_buffer("labels", training.labels, persistent=False)
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("best_accuracy", torch.tensor(-1.0))
        self.best = torch.nn.Module()
        if settings.keep == "best":
            for index, value in enumerate(classifier.state_dict().values()):
                self.best.register_buffer(str(index), value.clone())

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return self.supervised(self.classifier(batch.inputs), batch)

    def supervised(self, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        labels = self.labels[batch.indices]
        each = functional.cross_entropy(
            logits,
            labels,
            reduction="none",
            label_smoothing=self.settings.label_smoothing,
        )
        losses = {"cross_entropy": (each * self.class_weights[labels]).mean()}
        if self.settings.l2:
            squares = self.classifier.hypothesis.weight.square().sum()
            losses["l2"] = self.settings.l2 * squares / (2 * len(self.labels))
        return losses

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        due = step * EVALUATIONS // steps > (step - 1) * EVALUATIONS // steps
        if not due or not len(self.held_out.labels):
            return {}
        predicted = self.infer(self.held_out.inputs)[1].argmax(dim=1).cpu()
        accuracy = (predicted == self.held_out.labels).float().mean()
        if self.settings.keep == "best":
            pairs = list(zip(self.best.buffers(), self.classifier.state_dict().values(), strict=True))
            if accuracy >= self.best_accuracy:
                self.best_accuracy.copy_(accuracy)
                for best, current in pairs:
                    best.copy_(current)
            elif step == steps:
                for best, current in pairs:
                    current.copy_(best)
        return {"held_out/accuracy": accuracy.item()}


def erm(
    classifier: Classifier, training: Labelled, held_out: Labelled, settings: TrainSettings, trainer: Trainer
) -> None:
    # A linear neck adds nothing to a linear hypothesis. It stays the identity, for adaptation to move.
    classifier.set_trainable(settings, neck=not isinstance(classifier.neck, LinearNeck), hypothesis=True)
    trainer.fit(Erm(classifier, training, held_out, settings, trainer.compute), settings, "erm")
