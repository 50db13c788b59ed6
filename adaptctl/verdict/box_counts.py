"""Whether self-training has gone wrong, by the number of boxes that the teacher handed on."""

from collections.abc import Sequence
from typing import NamedTuple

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
