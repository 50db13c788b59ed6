"""Training on labelled images, with the augmentation and averaging that adaptation has."""

from numpy.random import Generator
from torch import Tensor

from adaptctl.methods.detection.averaging import TeacherAndStudent, Views
from adaptctl.methods.detection.branches import SA, Branches
from adaptctl.methods.detection.settings import DetectorSettings
from adaptctl.methods.detection.supervision import labelled_losses
from adaptctl.models.detector_weights import DetectorWeights
from adaptctl.models.devices import Compute
from adaptctl.training.frames import Example, LabelledFrames
from adaptctl.training.loop import Trainer
from adaptctl.training.restyling import strong_view


class SourceTraining(TeacherAndStudent):
    def __init__(
        self, student: Branches, source: LabelledFrames, settings: DetectorSettings, compute: Compute
    ) -> None:
        super().__init__(student, settings.train, settings.model.crop or 0, compute)
        self.source = source
        self.settings = settings.train

    def views(self, number: int, seed: int, random: Generator) -> Views:
        weak = self.source.examples(
            number, self.settings.batch_size, seed, self.crop, self.settings.zoom, random
        )
        return Views([Example(strong_view(view, random), targets) for view, targets in weak], [], [], [])

    def losses(self, batch: Views, progress: float) -> dict[str, Tensor]:
        seen = self.student.look([example.view for example in batch.source])
        return labelled_losses(self.student, seen, batch.source, SA, self.settings.focal)

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        self.average_from_start(step, self.settings.ema_over(steps))
        return {}


def train_source(
    initial: DetectorWeights, source: LabelledFrames, settings: DetectorSettings, trainer: Trainer
) -> DetectorWeights:
    detector = initial.detector(settings.train.rois)
    detector.freeze(settings.model.frozen_stride)
    objective = SourceTraining(Branches(detector), source, settings, trainer.compute)
    trainer.fit(objective, settings.train, "detector")
    return initial.updated(objective.teacher.detector)
