"""How many boxes a teacher hands its student as training goes on, and whether that has gone wrong."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

PERIODS = 20
WINDOW = 3
"""Periods that are read together, since one is noisy."""
ENOUGH_BOXES = 20
STARVED = 0.2
RUNAWAY = 4.0


class Period(NamedTuple):
    step: int
    """Its last."""
    views: int
    boxes: list[int]
    """For each class."""

    @property
    def rates(self) -> list[float]:
        return [count / self.views for count in self.boxes]


def failure(periods: Sequence[Period]) -> str | None:
    """Why self-training cannot be trusted, if it has starved or run away."""
    if len(periods) < 2 * WINDOW:
        return None
    windows = [periods[start : start + WINDOW] for start in range(len(periods) - WINDOW + 1)]
    views = [sum(period.views for period in window) for window in windows]
    rates = [
        sum(sum(period.boxes) for period in window) / count
        for window, count in zip(windows, views, strict=True)
    ]
    if max(rates) * views[-1] >= ENOUGH_BOXES and rates[-1] < STARVED * max(rates):
        return f"The teacher starved: its boxes fell from {max(rates):.1f} a view to {rates[-1]:.1f}."
    # A teacher that starts almost blind rightly finds far more at first, so growth counts from halfway.
    halfway = rates[len(rates) // 2]
    if halfway >= 1 and rates[-1] > RUNAWAY * halfway:
        return f"The teacher ran away: its boxes grew from {halfway:.1f} a view to {rates[-1]:.1f}."
    return None


class BoxCounts(nn.Module):
    boxes: Tensor
    views: Tensor
    ends: Tensor
    """Each finished period's last step; 0 for those to come."""

    def __init__(self, classes: int, steps: int) -> None:
        super().__init__()
        self._steps = steps
        self.register_buffer("boxes", torch.zeros(PERIODS + 1, classes, dtype=torch.long))
        self.register_buffer("views", torch.zeros(PERIODS + 1, dtype=torch.long))
        self.register_buffer("ends", torch.zeros(PERIODS + 1, dtype=torch.long))

    def add(self, labels_by_view: Sequence[Tensor]) -> None:
        period = self.ends.count_nonzero()
        self.boxes[period] += torch.cat(list(labels_by_view)).bincount(minlength=self.boxes.shape[1])
        self.views[period] += len(labels_by_view)

    def end_step(self, step: int) -> Period | None:
        """The period that this step finishes, if any."""
        if step % math.ceil(self._steps / PERIODS) and step < self._steps:
            return None
        self.ends[self.ends.count_nonzero()] = step
        return self.periods()[-1]

    def periods(self) -> list[Period]:
        rows = zip(self.ends.tolist(), self.views.tolist(), self.boxes.tolist(), strict=True)
        return [Period(*row) for row in rows if row[0]]
