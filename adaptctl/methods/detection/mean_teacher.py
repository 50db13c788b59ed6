"""The mean teacher (Tarvainen and Valpola 2017), for a site that has only the model."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from adaptctl.methods.detection.averaging import Views
from adaptctl.methods.detection.branches import Branches
from adaptctl.methods.detection.self_training import SelfTraining
from adaptctl.methods.detection.task import Adapted, DetectorTask
from adaptctl.models.classifier import batch_norms
from adaptctl.models.weights import tensors_of
from adaptctl.training.restyling import strong_view

STATISTICS_VIEWS = 192


class MeanTeacher(SelfTraining):
    def views(self, number: int, seed: int, random: Generator) -> Views:
        weak, cut = self.site_views(number, seed, random)
        return Views([], [], weak, [strong_view(view, random) for view in cut])

    def losses(self, batch: Views, progress: float) -> dict[str, Tensor]:
        return self.site_losses(self.student.look(batch.site_strong), batch)

    def end_step(self, step: int, steps: int) -> dict[str, float]:
        self.average(self.settings.ema_over(steps))
        return self.count_step(step)

    def take_site_statistics(self, seed: int) -> None:
        """Move live BatchNorm statistics towards the site's, on views like those of training, and fix them."""
        detector, share = self.teacher.detector, self.settings.site_statistics
        layers = batch_norms(detector.backbone) if detector.live_norm and share else []
        before = tensors_of(detector.backbone)
        random = np.random.default_rng((seed, 2))
        for number in range(math.ceil(STATISTICS_VIEWS / self.settings.batch_size) if layers else 0):
            images = self.teacher.batch(self.views(number, seed + 1, random).site_strong)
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


def mean_teacher(task: DetectorTask) -> Adapted:
    objective = MeanTeacher(Branches(task.student()), task)
    task.trainer.place(objective).take_site_statistics(task.trainer.seed)
    task.trainer.fit(objective, task.settings.adapt, "mean-teacher")
    return Adapted(task.start.updated(objective.teacher.detector), objective.counts)
