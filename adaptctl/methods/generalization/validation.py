"""Scoring a classifier while it trains."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.training.inputs import Inputs
from adaptctl.training.objective import Objective

EVALUATIONS = 10


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Tensor
    domains: Tensor | None = None
    """Numbered from 0. With them, a step takes one batch from each domain."""

    def accuracy(self, objective: Objective) -> float:
        predicted = objective.infer(self.inputs)[1].argmax(dim=1).cpu()
        return int((predicted == self.labels).sum()) / len(self.labels)


class Validation:
    """Ten looks at the held-out split."""

    prefers_later = True
    """Which of two steps with equal scores is kept."""

    def __init__(self, held_out: list[Labelled]) -> None:
        self.held_out = [part for part in held_out if len(part.labels)]

    def is_due(self, step: int, steps: int) -> bool:
        return bool(self.held_out) and step * EVALUATIONS // steps > (step - 1) * EVALUATIONS // steps

    def score(self, objective: Objective) -> tuple[float, dict[str, float]]:
        """What selects the weights to keep, and the metrics to record."""
        accuracy = sum(part.accuracy(objective) for part in self.held_out) / len(self.held_out)
        return accuracy, {"held_out/accuracy": accuracy}

    def loss(self, objective: Objective) -> float:
        losses = [
            functional.cross_entropy(objective.infer(part.inputs)[1].cpu(), part.labels)
            for part in self.held_out
        ]
        return torch.stack(losses).mean().item()
