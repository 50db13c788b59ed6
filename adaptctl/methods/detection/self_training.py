"""A student that learns a teacher's boxes on a site's images."""

import math
from itertools import cycle, starmap

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from adaptctl.methods.detection.averaging import TeacherAndStudent, Views
from adaptctl.methods.detection.box_counts import BoxCounts
from adaptctl.methods.detection.branches import SA, Branches, Seen
from adaptctl.methods.detection.interface import Adapted, DetectorSetup
from adaptctl.methods.detection.pseudo_labels import PseudoLabeller
from adaptctl.methods.detection.supervision import named, proposal_losses, region_losses, sample_regions
from adaptctl.models.classifier import batch_norms
from adaptctl.models.weights import tensors_of
from adaptctl.tracking.run import metric_name
from adaptctl.training.restyling import strong_view
from adaptctl.training.views import View, random_view
from adaptctl.verdict.box_counts import failure

STATISTICS_VIEWS = 192
TEACHER_WINDOW = 10 / 7
"""Its side, in the student's crops."""


class SelfTraining(TeacherAndStudent):
    def __init__(self, student: Branches, setup: DetectorSetup) -> None:
        settings, classes = setup.settings.adapt, setup.classes
        super().__init__(student, settings, setup.settings.model.crop or 0, setup.trainer.compute)
        self.site = setup.site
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
        names = starmap(metric_name, enumerate(self.classes))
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

    def take_site_statistics(self, seed: int) -> None:
        """Move live BatchNorm statistics towards the site's, on training views, and fix them."""
        detector, share = self.teacher.detector, self.settings.site_statistics
        layers = batch_norms(detector.backbone) if detector.live_norm and share else []
        before = tensors_of(detector.backbone)
        random = np.random.default_rng((seed, 2))
        for number in range(math.ceil(STATISTICS_VIEWS / self.settings.batch_size) if layers else 0):
            images = self.teacher.batch(
                [strong_view(view, random) for view in self.site_views(number, seed + 1, random)[1]]
            )
            for layer in layers:
                layer.train()
                layer.momentum = 1 / (number + 1)
            with torch.no_grad(), self.compute.autocast():
                detector.backbone(images.tensors)
        for name, value in detector.backbone.state_dict().items():
            if name.endswith(("running_mean", "running_var")):
                value.lerp_(before[name].to(value.device), 1 - share)
        self.student.load_state_dict(self.teacher.state_dict())
        self.student.detector.live_norm = False

    def adapt(self, setup: DetectorSetup, name: str) -> Adapted:
        setup.trainer.place(self).take_site_statistics(setup.trainer.seed)
        setup.trainer.fit(self, self.settings, name)
        return Adapted(setup.start.updated(self.teacher.detector), self.counts)
