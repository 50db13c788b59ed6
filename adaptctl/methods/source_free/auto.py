"""`auto`: teach the model the site's consensus, which `evaluation/consensus.py` works out."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.methods.source_free.task import Outcome, Task
from adaptctl.models.classifier import LinearNeck
from adaptctl.training.inputs import Batch

REHEARSAL_WEIGHT = 2.0
WELL_SHOWN = 0.3  # of the mean class size; real scenes teach better than made-up ones
CLASS_MEAN_SHARE = 0.45  # a site's images show less of their class's mean than the source's do


class RehearsingDistillation(Distillation):
    """Keeps the classes that the site has not shown yet, which would otherwise fade.

    It rehearses them on made-up features: a site scene, with its class's mean swapped for another's.
    """

    class_parts: Tensor
    backgrounds: Tensor
    need: Tensor

    def __init__(self, task: Task, targets: Tensor, class_means: Tensor) -> None:
        super().__init__(task, targets)
        class_parts = CLASS_MEAN_SHARE * class_means
        self.register_buffer("class_parts", class_parts, persistent=False)
        self.register_buffer(
            "backgrounds", task.survey.features - task.consensus @ class_parts, persistent=False
        )
        shown = task.consensus.sum(dim=0)
        self.register_buffer("need", torch.exp(-shown / shown.mean() / WELL_SHOWN), persistent=False)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        labels = torch.randint_like(batch.indices, len(self.class_parts))
        made_up = (
            self.class_parts[labels] + self.backgrounds[torch.randint_like(labels, len(self.backgrounds))]
        )
        with torch.autocast(made_up.device.type, enabled=False):
            logits = self.classifier.hypothesis(self.classifier.neck(made_up))
        rehearsal = (self.need[labels] * functional.cross_entropy(logits, labels, reduction="none")).mean()
        return super().losses(batch, progress) | {"rehearsal": REHEARSAL_WEIGHT * rehearsal}


def auto(task: Task) -> Outcome:
    survey, neck = task.survey, task.classifier.neck
    weights = 1 / survey.scene_of_row.bincount()[survey.scene_of_row]  # a burst counts once
    targets = torch.zeros(len(task.inputs), survey.classes)  # images beyond the survey's sample weigh nothing
    targets[survey.rows] = task.consensus[survey.scene_of_row] * weights.unsqueeze(1)
    targets *= len(targets) / weights.sum()
    # The class means are of unit-length features, from the trunk as it was.
    means_hold = isinstance(neck, LinearNeck) and neck.unit_length and task.settings.adapt.trainable == "head"
    if survey.summary and means_hold:
        distil(task, RehearsingDistillation(task, targets, survey.summary.class_means))
    else:
        distil(task, Distillation(task, targets))
    return Outcome()
