"""From a teacher's scored boxes to what its student is taught."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

from adaptctl.methods.detection.settings import DetectorAdaptSettings
from adaptctl.models.detector import Detections
from adaptctl.training.views import Targets

SAME_OBJECT_IOU = 0.3
NOTICED = 0.25
"""Boxes from this score up show how sure the teacher is of a class."""
MEMORY = 0.98
LOWEST_THRESHOLD = 0.5
"""Below it, a class that the site lacks would be taught from its false alarms."""


class PseudoLabeller(nn.Module):
    """With one threshold for all, a class that the shift has made faint is taught as background, and dies."""

    score_sums: Tensor
    counts: Tensor

    def __init__(self, classes: int, settings: DetectorAdaptSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("score_sums", torch.zeros(classes))
        self.register_buffer("counts", torch.zeros(classes))

    def observe(self, found: Sequence[Detections]) -> None:
        scores, labels = torch.cat([one.scores for one in found]), torch.cat([one.labels for one in found])
        noticed = (scores >= NOTICED).float()
        self.score_sums.mul_(MEMORY).index_add_(0, labels, noticed * scores)
        self.counts.mul_(MEMORY).index_add_(0, labels, noticed)

    def sureness(self) -> Tensor:
        """[classes]: each one's mean score, as a share of the surest's."""
        means = (self.score_sums + NOTICED) / (self.counts + 1)
        return means / means.max() if self.settings.balance_classes else torch.ones_like(means)

    def forward(self, found: Detections) -> Targets:
        threshold, doubt = self.settings.threshold, self.settings.doubt
        sureness = self.sureness()[found.labels]
        sure = found.scores >= (threshold * sureness).clamp(min=min(threshold, LOWEST_THRESHOLD))
        doubtful = found.boxes_xyxy[~sure & (found.scores >= (1 if doubt is None else doubt * sureness**2))]
        # A poorer box of a sure object must stay background, or the student would learn duplicates.
        apart = (box_iou(doubtful, found.boxes_xyxy[sure]) < SAME_OBJECT_IOU).all(dim=1)
        return Targets(found.boxes_xyxy[sure], found.labels[sure], doubtful[apart])
