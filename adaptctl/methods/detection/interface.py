"""All that a detector's adaptation may see. The site's frames have no boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adaptctl.methods.detection.box_counts import BoxCounts
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.models.detector import Detector
from adaptctl.models.detector_weights import DetectorWeights
from adaptctl.training.frames import Frames, LabelledFrames
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class DetectorSetup:
    start: DetectorWeights
    classes: Sequence[str]
    site: Frames
    source: LabelledFrames | None
    settings: DetectorSettings
    trainer: Trainer

    def student(self) -> Detector:
        detector = self.start.detector(self.settings.adapt.rois)
        detector.freeze(self.settings.model.frozen_stride)
        return detector


class Adapted(NamedTuple):
    weights: DetectorWeights
    counts: BoxCounts
