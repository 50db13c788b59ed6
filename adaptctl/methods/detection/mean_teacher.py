"""The mean teacher (Tarvainen and Valpola 2017), for a site that has only the model."""

from numpy.random import Generator
from torch import Tensor, nn

from adaptctl.methods.detection.averaging import Views
from adaptctl.methods.detection.branches import Branches
from adaptctl.methods.detection.interface import Adapted, DetectorSetup
from adaptctl.methods.detection.self_training import SelfTraining
from adaptctl.settings.loop import StepSettings
from adaptctl.training.restyling import strong_view

RATE_SHARE = 0.5
"""No labelled loss holds the student, so it learns more slowly than TDD's."""


class MeanTeacher(SelfTraining):
    def rates(self, settings: StepSettings) -> dict[nn.Parameter, float]:
        rates = dict.fromkeys(self.parameters(), settings.lr) | super().rates(settings)
        return {parameter: RATE_SHARE * rate for parameter, rate in rates.items()}

    def views(self, number: int, seed: int, random: Generator) -> Views:
        weak, cut = self.site_views(number, seed, random)
        return Views([], [], weak, [strong_view(view, random) for view in cut])

    def losses(self, batch: Views, progress: float) -> dict[str, Tensor]:
        return self.site_losses(self.student.look(batch.site_strong), batch)

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        self.average(self.settings.ema_over(steps))
        return self.count_step(step)


def mean_teacher(setup: DetectorSetup) -> Adapted:
    return MeanTeacher(Branches(setup.student()), setup).adapt(setup, "mean-teacher")
