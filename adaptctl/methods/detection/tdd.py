"""TDD: target-perceived dual-branch distillation (He et al., CVPR 2022), as the paper describes it."""

import torch
from numpy.random import Generator
from torch import Tensor

from adaptctl.methods.detection.averaging import Views
from adaptctl.methods.detection.branches import SA, TL, Branches
from adaptctl.methods.detection.interface import Adapted, DetectorSetup
from adaptctl.methods.detection.self_training import SelfTraining
from adaptctl.methods.detection.supervision import labelled_losses, named
from adaptctl.training.frames import Example
from adaptctl.training.restyling import fourier_transfer, strong_view
from adaptctl.training.views import View


class Tdd(SelfTraining):
    """Stage 1 pretrains on source and target-like images, 2 distils a fixed teacher, 3 lets it follow."""

    def __init__(self, setup: DetectorSetup) -> None:
        assert setup.source
        self.parts = parts = setup.settings.tdd
        torch.manual_seed(setup.trainer.seed)
        student = Branches(setup.student(), second_branch=parts.second_branch, perceiver=parts.perceiver)
        super().__init__(student, setup)
        self.source = setup.source
        self.pretraining_steps = round(parts.pretraining * self.steps) if parts.self_training else self.steps
        distilling = round(parts.distillation * self.steps) if parts.refinement else self.steps
        self.fixed_until = min(self.steps, self.pretraining_steps + distilling)

    def views(self, number: int, seed: int, random: Generator) -> Views:
        settings = self.settings
        weak = self.source.examples(number, settings.batch_size, seed, self.crop, settings.zoom, random)
        site_weak, site_cut = self.site_views(number, seed, random)
        source = [Example(strong_view(view, random), targets) for view, targets in weak]
        target_like = [
            Example(self._restyled(view, style, random), targets)
            for (view, targets), style in zip(weak, site_cut, strict=True)
        ]
        if number // settings.accumulate < self.pretraining_steps:
            return Views(source, target_like, [], [])
        return Views(source, target_like, site_weak, [strong_view(view, random) for view in site_cut])

    def _restyled(self, view: View, style: View, random: Generator) -> View:
        if not self.parts.fourier:
            return strong_view(view, random)
        return view._replace(pixels=fourier_transfer(view.pixels, style.pixels, self.parts.beta))

    def losses(self, batch: Views, progress: float) -> dict[str, Tensor]:
        seen = self.student.look(
            [*(one.view for one in (*batch.source, *batch.target_like)), *batch.site_strong]
        )
        count, gamma = len(batch.source), self.settings.focal
        source, target_like, site = (
            seen.part(slice(start, start + count)) for start in (0, count, 2 * count)
        )
        losses = named("source", labelled_losses(self.student, source, batch.source, SA, gamma))
        losses |= named(
            "target_like", labelled_losses(self.student, target_like, batch.target_like, TL, gamma)
        )
        if batch.site_weak:
            refining = round(progress * self.steps) >= self.fixed_until
            losses |= self.site_losses(site, batch, teacher_perceives=refining, student_perceives=True)
        return losses

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        if step <= self.pretraining_steps:
            self.average_from_start(step, self.settings.ema_over(self.pretraining_steps))
            if step == self.pretraining_steps:
                self.student.load_state_dict(self.teacher.state_dict())
            return {}
        if step > self.fixed_until:
            self.average(self.settings.ema_over(steps - self.pretraining_steps))
        elif step == steps:
            self.average(0)
        return self.count_step(step)


def tdd(setup: DetectorSetup) -> Adapted:
    return Tdd(setup).adapt(setup, "tdd")
