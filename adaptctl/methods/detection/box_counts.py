"""How many boxes a teacher hands its student as training goes on."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from adaptctl.verdict.box_counts import Period

PERIODS = 20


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
