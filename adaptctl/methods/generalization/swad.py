"""SWAD (Cha et al. 2021): ERM's weights, averaged over the valley of the validation loss."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from adaptctl.errors import InputError
from adaptctl.methods.generalization.erm import Erm, copy_into
from adaptctl.settings.search import CountsSteps, Hyperparameters

Evaluations = Annotated[int, Field(ge=1, le=20)]


class SwadSearch(Hyperparameters):
    swad_segment: Annotated[PositiveInt, CountsSteps] = 100
    n_converge: Evaluations = 3
    n_tolerance: Evaluations = 6
    tolerance_ratio: NonNegativeFloat = 0.3


class Valley(nn.Module):
    """Takes each segment's mean weights with the loss at its end, and gives the mean over the valley."""

    waiting: Tensor
    losses: Tensor
    total: Tensor
    counts: Tensor
    """Of the segments that wait, and of those in `total`."""
    threshold: Tensor

    def __init__(self, width: int, hparams: SwadSearch) -> None:
        super().__init__()
        self.hparams = hparams
        places = max(hparams.n_converge, hparams.n_tolerance)
        self.register_buffer("waiting", torch.zeros(places, width))
        self.register_buffer("losses", torch.zeros(places))
        self.register_buffer("total", torch.zeros(width))
        self.register_buffer("counts", torch.zeros(2, dtype=torch.long))
        self.register_buffer("threshold", torch.tensor(0.0))

    def add(self, segment: Tensor, loss: float) -> None:
        waiting, taken = self.counts.tolist()
        self.waiting[waiting], self.losses[waiting] = segment, loss
        losses = self.losses[: waiting + 1]
        leaving = 0
        if not taken and len(losses) == self.hparams.n_converge:
            leaving = 1
            if losses.argmin() == 0:
                self.threshold.copy_((1 + self.hparams.tolerance_ratio) * losses.mean())
                taken = 1
        if taken and len(low := (losses <= self.threshold).nonzero()):
            leaving = int(low[-1]) + 1  # a rise that came down again is part of the valley
            self.total += self.waiting[:leaving].sum(dim=0)
            self.counts[1] += leaving
        self.counts[0] = len(losses) - leaving
        self.waiting.copy_(self.waiting.roll(-leaving, dims=0))
        self.losses.copy_(self.losses.roll(-leaving))

    @property
    def has_ended(self) -> bool:
        waiting, taken = self.counts.tolist()
        return bool(taken and waiting >= self.hparams.n_tolerance)

    def mean(self) -> Tensor | None:
        """None until the valley has begun."""
        return self.total / self.counts[1] if self.counts[1] else None


class Swad(Erm):
    search = SwadSearch
    segment: Tensor

    def build(self) -> None:
        if not self.validation.held_out:
            raise InputError("SWAD needs held-out images to find its span. Set data.held_out above 0.")
        self.register_buffer("segment", parameters_to_vector(self._averaged()))
        self.valley = Valley(len(self.segment), self.hparams)

    def _averaged(self) -> list[Tensor]:
        return [value for value in self.state() if value.is_floating_point()]

    def _load(self, vector: Tensor) -> None:
        values = self._averaged()
        parts = vector.split([value.numel() for value in values])
        copy_into(values, (part.view(value.shape) for part, value in zip(parts, values, strict=True)))

    @property
    def has_failed(self) -> bool:
        return self.valley.has_ended

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        trained = torch.cat([value.flatten() for value in self._averaged()])
        within = (step - 1) % self.hparams.swad_segment + 1
        self.segment.lerp_(trained, 1 / within)
        if within == self.hparams.swad_segment or step == steps:
            self.valley.add(self.segment, self.validation.loss(self))
        is_last = step == steps or self.valley.has_ended
        if not (is_last or self.validation.is_due(step, steps)):
            return {}
        # What is scored is what would be deployed if the run ended here.
        mean = self.valley.mean()
        self._load(self.segment if mean is None else mean)
        metrics = super().end_step(steps if is_last else step, steps)
        if not is_last:
            self._load(trained)
        return metrics
