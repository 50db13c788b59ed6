"""A student that learns a teacher's boxes on a site's images."""

import math
import re
from itertools import cycle

import torch
from numpy.random import Generator
from torch import Tensor

from adaptctl.evaluation.box_counts import BoxCounts, failure
from adaptctl.methods.detection.averaging import TeacherAndStudent, Views
from adaptctl.methods.detection.branches import SA, Branches, Seen
from adaptctl.methods.detection.pseudo_labels import PseudoLabeller
from adaptctl.methods.detection.supervision import named, proposal_losses, region_losses, sample_regions
from adaptctl.methods.detection.task import DetectorTask
from adaptctl.training.views import View, random_view

TEACHER_WINDOW = 10 / 7
"""Its side, in the student's crops."""


class SelfTraining(TeacherAndStudent):
    def __init__(self, student: Branches, task: DetectorTask) -> None:
        settings, classes = task.settings.adapt, task.classes
        super().__init__(student, settings, task.settings.model.crop or 0, task.trainer.compute)
        self.site = task.site
        self.settings = settings
        self.labeller = PseudoLabeller(len(classes), settings)
        self.counts = BoxCounts(len(classes), self.steps)
        self.classes = classes

    @property
    def has_failed(self) -> bool:
        return failure(self.counts.periods()) is not None

    def count_step(self, step: int) -> dict[str, float]:
        period = self.counts.end_step(step)
        if period is None:
            return {}
        # MLflow takes few characters in a metric's name.
        names = (
            f"{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:80]}" for number, name in enumerate(self.classes)
        )
        rates = {"all": sum(period.rates)} | dict(zip(names, period.rates, strict=True))
        return {f"pseudo_boxes/{name}": rate for name, rate in rates.items()}

    def site_views(self, number: int, seed: int, random: Generator) -> tuple[list[View], list[View]]:
        """The teacher's weak views, and the student's, which are cut from them and not yet strong.

        The teacher sees more of the image, at the scale that it will be deployed at. Were it shown a
        shrunken view, the objects that it missed there would be taught as background.
        """
        count = self.settings.batch_size
        images = self.site.pixels(number, math.ceil(count / 2) if self.crop else count, seed + 1)
        weak = [random_view(pixels, round(TEACHER_WINDOW * self.crop), 1, random) for pixels in images]
        cut = [
            random_view(weak[i % len(weak)].pixels, self.crop, self.settings.zoom, random)
            for i in range(count)
        ]
        return weak, cut

    def site_losses(
        self, seen: Seen, batch: Views, *, teacher_perceives: bool = False, student_perceives: bool = False
    ) -> dict[str, Tensor]:
        """Each branch learns, on the strong views in `seen`, what the teacher's found in the weak ones."""
        with torch.no_grad():
            found = self.teacher.detect(batch.site_weak, teacher_perceives)
        self.labeller.observe(found[SA])
        labelled = [list(map(self.labeller, branch)) for branch in found]
        self.counts.add([one.labels for one in labelled[SA]])
        targets = [list(map(View.place, batch.site_strong, cycle(branch))) for branch in labelled]
        detector = self.student.detector
        samples = [sample_regions(detector.roi_heads, seen, branch) for branch in targets]
        answers = self.student.answer_together(seen, [one.regions_xyxy for one in samples], student_perceives)
        losses: dict[str, Tensor] = {}
        for name, branch, sample, answer in zip(
            ("site_sa", "site_tl"), targets, samples, answers, strict=False
        ):
            both = proposal_losses(detector.rpn, seen, branch) | region_losses(
                answer, sample, self.settings.focal
            )
            losses |= named(name, both)
        return losses
