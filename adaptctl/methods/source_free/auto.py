"""`auto`: teach the model the site's consensus, which `evaluation/consensus.py` works out."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.methods.source_free.task import Outcome, Source, Task
from adaptctl.models.classifier import LinearNeck
from adaptctl.training.inputs import Batch

REHEARSAL_WEIGHT = 2.0
WELL_SHOWN = 0.3  # of the mean class size; real scenes teach better than made-up ones
CLASS_MEAN_SHARE = 0.45  # a site's images show less of their class's mean than the source's do


class Rehearsal(Distillation):
    """Keeps the classes that the site has not shown yet, which would otherwise fade."""

    need: Tensor

    def __init__(self, task: Task, targets: Tensor) -> None:
        super().__init__(task, targets)
        shown = task.consensus.sum(dim=0)
        self.register_buffer("need", torch.exp(-shown / shown.mean() / WELL_SHOWN), persistent=False)

    def examples(self, count: int) -> tuple[Tensor, Tensor]:
        """The trunk's features and their labels, of all classes alike."""
        raise NotImplementedError

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        features, labels = self.examples(len(batch.indices))
        logits = self.classifier.classify(self.classifier.through_neck(features))
        rehearsal = (self.need[labels] * functional.cross_entropy(logits, labels, reduction="none")).mean()
        return super().losses(batch, progress) | {"rehearsal": REHEARSAL_WEIGHT * rehearsal}


class MadeUpRehearsal(Rehearsal):
    """On a site scene, with its class's mean swapped for another's."""

    class_parts: Tensor
    backgrounds: Tensor

    def __init__(self, task: Task, targets: Tensor, class_means: Tensor) -> None:
        super().__init__(task, targets)
        class_parts = CLASS_MEAN_SHARE * class_means
        self.register_buffer("class_parts", class_parts, persistent=False)
        self.register_buffer(
            "backgrounds", task.survey.features - task.consensus @ class_parts, persistent=False
        )

    def examples(self, count: int) -> tuple[Tensor, Tensor]:
        labels = torch.randint(len(self.class_parts), (count,), device=self.need.device)
        return self.class_parts[labels] + self.backgrounds[
            torch.randint_like(labels, len(self.backgrounds))
        ], labels


class SourceRehearsal(Rehearsal):
    features: Tensor
    labels: Tensor

    def __init__(self, task: Task, targets: Tensor, source: Source) -> None:
        super().__init__(task, targets)
        self.register_buffer("features", source.features, persistent=False)
        self.register_buffer("labels", source.labels, persistent=False)

    def examples(self, count: int) -> tuple[Tensor, Tensor]:
        drawn = (1 / self.labels.bincount()[self.labels]).multinomial(count, replacement=True)
        return self.features[drawn], self.labels[drawn]


def auto(task: Task) -> Outcome:
    survey, neck = task.survey, task.classifier.neck
    weights = 1 / survey.scene_of_row.bincount()[survey.scene_of_row]  # a burst counts once
    targets = torch.zeros(len(task.inputs), survey.classes)  # images beyond the survey's sample weigh nothing
    targets[survey.rows] = task.consensus[survey.scene_of_row] * weights.unsqueeze(1)
    targets *= len(targets) / weights.sum()
    # Stored features and class means are from the trunk as it was, and the means are of unit length.
    features_hold = isinstance(neck, LinearNeck) and task.settings.adapt.trainable == "head"
    if features_hold and task.source:
        distil(task, SourceRehearsal(task, targets, task.source))
    elif features_hold and survey.summary and neck.unit_length:
        distil(task, MadeUpRehearsal(task, targets, survey.summary.class_means))
    else:
        distil(task, Distillation(task, targets))
    return Outcome()
