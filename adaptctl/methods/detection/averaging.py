"""A student that learns, and a teacher that is its running average and the result."""

import copy
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from adaptctl.methods.detection.branches import Branches
from adaptctl.methods.detection.settings import DetectorLoopSettings
from adaptctl.models.devices import Compute
from adaptctl.settings.loop import StepSettings
from adaptctl.training.frames import Example
from adaptctl.training.objective import BaseObjective
from adaptctl.training.stream import Stream
from adaptctl.training.views import View


class Views(NamedTuple):
    """One step's images. A kind that the step does not use is empty."""

    source: list[Example]
    target_like: list[Example]
    site_weak: list[View]
    site_strong: list[View]
    """Cut from the weak views in turn."""


class TeacherAndStudent(BaseObjective[Views]):
    def __init__(
        self, student: Branches, settings: DetectorLoopSettings, crop: int, compute: Compute
    ) -> None:
        super().__init__()
        self.student = student
        self.teacher = copy.deepcopy(student).requires_grad_(False)
        self.compute = compute
        self.crop = crop
        self.steps = settings.steps_for(1)

    def views(self, number: int, seed: int, random: Generator) -> Views:
        raise NotImplementedError

    def batches(self, settings: StepSettings, seed: int) -> Stream[Views]:
        def load(number: int) -> Views:
            return self.views(number, seed, np.random.default_rng((seed, number, 1)))

        return Stream(load, self.steps * settings.accumulate, self.compute.device)

    def rates(self, settings: StepSettings) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.student.detector.backbone.body.parameters(), settings.trunk_lr)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        self.teacher.detector.rpn.train(mode)  # for training's smaller number of proposals
        return self

    def average_from_start(self, step: int, kept_share: float) -> None:
        """Over a tenth of the steps so far at most, so that the untrained start is forgotten."""
        self.average(min(kept_share, 1 - 1 / max(1, step / 10)))

    def average(self, kept_share: float) -> None:
        """Move the teacher towards the student, statistics included."""
        own, students = (
            [value for value in (*network.parameters(), *network.buffers()) if value.is_floating_point()]
            for network in (self.teacher, self.student)
        )
        with torch.no_grad():
            torch._foreach_lerp_(own, students, 1 - kept_share)
