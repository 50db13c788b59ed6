"""Empirical risk minimisation: the loss over all source images. Every other algorithm extends it."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.models.classifier import Classifier, LinearNeck
from adaptctl.models.devices import Compute
from adaptctl.settings.loop import StepSettings
from adaptctl.settings.search import Hyperparameters
from adaptctl.training.inputs import Batch, DomainStream
from adaptctl.training.loop import Trainer
from adaptctl.training.objective import Objective
from adaptctl.training.stream import Stream

SQUARED_LOSS_TARGET = 10.0
"""The logit asked of the true class: about what cross-entropy reaches, as adaptation expects."""
SCORE_UNIT = 1e-12


class Erm(Objective):
    search: ClassVar[type[Hyperparameters]] = Hyperparameters
    aligns_embeddings: ClassVar[bool] = False
    """Whether it needs embeddings that can move. Behind a frozen trunk, the neck then learns."""
    compares_domains: ClassVar[bool] = False
    """Whether it is plain ERM when there is one domain."""

    labels: Tensor
    class_weights: Tensor
    best_score: Tensor

    def __init__(
        self,
        classifier: Classifier,
        training: Labelled,
        validation: Validation,
        settings: TrainSettings,
        compute: Compute,
        hparams: Hyperparameters | None = None,
    ) -> None:
        super().__init__(classifier, training.inputs, compute)
        self.validation = validation
        self.settings = settings
        self.hparams: Any = hparams or self.search()
        self.step = 0
        """The steps that are done."""
        self._domains = domains = training.domains
        self.domain_count = 1 if domains is None else int(domains.max()) + 1
        # How often a step meets each class, which is not its size where small domains are drawn more.
        counts = training.labels.bincount(
            None if domains is None else 1 / domains.bincount()[domains]
        ).float()
        weights = counts[counts > 0].mean() / counts if settings.balance_classes else torch.ones_like(counts)
        self.register_buffer("labels", training.labels, persistent=False)
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("best_score", torch.tensor(-1))
        self.best = buffers_like(self.state() if settings.keep == "best" else ())
        self.build()

    def build(self) -> None:
        """Where an algorithm adds networks and buffers of its own."""

    @classmethod
    def fit(
        cls,
        classifier: Classifier,
        training: Labelled,
        validation: Validation,
        settings: TrainSettings,
        trainer: Trainer,
        hparams: Hyperparameters | None = None,
    ) -> None:
        # A linear neck adds nothing to a linear hypothesis. It stays the identity, for adaptation to move.
        linear = classifier.neck if isinstance(classifier.neck, LinearNeck) else None
        moves = linear is None or (cls.aligns_embeddings and settings.trainable == "head")
        classifier.set_trainable(settings, neck=moves, hypothesis=True)
        classifier.frozen_statistics = settings.frozen_statistics
        torch.manual_seed(trainer.seed)
        objective = cls(classifier, training, validation, settings, trainer.compute, hparams)
        if linear:
            linear.skipped = not moves and linear.is_identity()
        trainer.fit(objective, settings, cls.__name__.lower())
        if linear:
            linear.skipped = False

    def batches(self, settings: StepSettings, seed: int) -> Stream[Batch]:
        if self._domains is None:
            return super().batches(settings, seed)
        return DomainStream(self.inputs, self._domains, settings.batch_size, seed, self.compute.device)

    def rates(self, settings: StepSettings) -> dict[nn.Parameter, float]:
        """A linear neck must stay near the identity, and at the hypothesis's rate it would not."""
        neck = self.classifier.neck
        slow = neck.parameters() if isinstance(neck, LinearNeck) else ()
        return super().rates(settings) | dict.fromkeys(slow, self.settings.neck_lr)

    def start_step(self, done: int, optimizer: torch.optim.Optimizer) -> None:
        self.step = done

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return self.supervised(self.classifier(batch.inputs), batch)

    def supervised(self, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        return self.fitting(self.errors(logits, self.labels[batch.indices]).mean())

    def fitting(self, risk: Tensor) -> dict[str, Tensor]:
        """`risk` and the penalty on the hypothesis, as named losses."""
        losses = {self.settings.loss.replace("-", "_"): risk}
        if self.settings.l2:
            squares = self.classifier.hypothesis.weight.square().sum()
            losses["l2"] = self.settings.l2 * squares / (2 * len(self.labels))
        return losses

    def errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[n, classes], [n] -> [n]: each image's loss, times its class's weight."""
        if self.settings.loss == "squared":
            each = (
                (logits / SQUARED_LOSS_TARGET - functional.one_hot(labels, logits.shape[1])).square().sum(1)
            )
        else:
            smoothing = self.settings.label_smoothing
            each = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
        return each * self.class_weights[labels]

    def by_domain(self, values: Tensor) -> Tensor:
        """A batch's [n, ...] -> [domains, n / domains, ...]."""
        return values.unflatten(0, (self.domain_count, -1))

    def risks(self, logits: Tensor, batch: Batch) -> Tensor:
        """[domains]: the mean loss on each."""
        return self.by_domain(self.errors(logits, self.labels[batch.indices])).mean(dim=1)

    def at_unit_scale(self, embeddings: Tensor) -> Tensor:
        """The published penalties were tuned for entries near 1, and unit-length features have far
        smaller.
        """
        neck = self.classifier.neck
        is_unit = isinstance(neck, LinearNeck) and neck.unit_length
        return embeddings * math.sqrt(embeddings.shape[1]) if is_unit else embeddings

    def state(self) -> list[Tensor]:
        """All of the classifier that training may change."""
        learning = [parameter.data for parameter in self.classifier.parameters() if parameter.requires_grad]
        return [*learning, *self.classifier.buffers()]

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        if not self.validation.is_due(step, steps):
            return {}
        score, metrics = self.validation.score(self)
        if self.settings.keep == "best":
            units = round(score / SCORE_UNIT)  # whole, since a float buffer would turn near ties into ties
            if units + self.validation.prefers_later > self.best_score:
                self.best_score.fill_(units)
                copy_into(self.best.buffers(), self.state())
            elif step == steps:
                copy_into(self.state(), self.best.buffers())
        return metrics


def buffers_like(values: Iterable[Tensor]) -> nn.Module:
    """Copies that a checkpoint will hold."""
    holder = nn.Module()
    for index, value in enumerate(values):
        holder.register_buffer(str(index), value.clone())
    return holder


def copy_into(targets: Iterable[Tensor], values: Iterable[Tensor]) -> None:
    for target, value in zip(targets, values, strict=True):
        target.copy_(value)
