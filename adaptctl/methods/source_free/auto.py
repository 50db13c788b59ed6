"""`auto`: teach the model the site's consensus, which `evaluation/consensus.py` works out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.methods.source_free.distil import Distillation, distil
from adaptctl.methods.source_free.task import Outcome, Source, Task
from adaptctl.models.classifier import LinearNeck
from adaptctl.training.inputs import Batch

REHEARSAL_WEIGHT = 2.0
WELL_SHOWN = 0.3  # of the mean class size; real scenes teach better than made-up ones
CLASS_MEAN_SHARE = 0.45  # a site's images show less of their class's mean than the source's do


class MadeUpExamples(nn.Module):
    """A site scene, with its class's mean swapped for another's."""

    class_parts: Tensor
    backgrounds: Tensor

    def __init__(self, task: Task, class_means: Tensor) -> None:
        super().__init__()
        class_parts = CLASS_MEAN_SHARE * class_means
        self.register_buffer("class_parts", class_parts, persistent=False)
        self.register_buffer(
            "backgrounds", task.survey.features - task.consensus @ class_parts, persistent=False
        )

    def forward(self, count: int) -> tuple[Tensor, Tensor]:
        labels = torch.randint(len(self.class_parts), (count,), device=self.class_parts.device)
        return self.class_parts[labels] + self.backgrounds[
            torch.randint_like(labels, len(self.backgrounds))
        ], labels


class SourceExamples(nn.Module):
    features: Tensor
    labels: Tensor

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.register_buffer("features", source.features, persistent=False)
        self.register_buffer("labels", source.labels, persistent=False)

    def forward(self, count: int) -> tuple[Tensor, Tensor]:
        drawn = (1 / self.labels.bincount()[self.labels]).multinomial(count, replacement=True)
        return self.features[drawn], self.labels[drawn]


class Rehearsal(Distillation):
    """Keeps the classes that the site has not shown yet, which would otherwise fade."""

    need: Tensor

    def __init__(self, task: Task, targets: Tensor, examples: list[nn.Module]) -> None:
        """Each of `examples` draws the trunk's features and their labels, of all classes alike."""
        super().__init__(task, targets)
        self.examples = nn.ModuleList(examples)
        shown = task.consensus.sum(dim=0)
        self.register_buffer("need", torch.exp(-shown / shown.mean() / WELL_SHOWN), persistent=False)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        features, labels = map(
            torch.cat, zip(*(draw(len(batch.indices)) for draw in self.examples), strict=True)
        )
        logits = self.classifier.classify(self.classifier.through_neck(features))
        rehearsal = (self.need[labels] * functional.cross_entropy(logits, labels, reduction="none")).mean()
        return super().losses(batch, progress) | {"rehearsal": REHEARSAL_WEIGHT * rehearsal}


def auto(task: Task) -> Outcome:
    survey, neck = task.survey, task.classifier.neck
    weights = 1 / survey.scene_of_row.bincount()[survey.scene_of_row]  # a burst counts once
    targets = torch.zeros(len(task.inputs), survey.classes)  # images beyond the survey's sample weigh nothing
    targets[survey.rows] = task.consensus[survey.scene_of_row] * weights.unsqueeze(1)
    targets *= len(targets) / weights.sum()
    # Stored features and class means are from the trunk as it was, and the means are of unit length.
    examples: list[nn.Module] = []
    if isinstance(neck, LinearNeck) and task.settings.adapt.trainable == "head":
        if survey.summary and neck.unit_length:
            examples.append(MadeUpExamples(task, survey.summary.class_means))
        if task.source:
            examples.append(SourceExamples(task.source))
    distil(task, Rehearsal(task, targets, examples) if examples else Distillation(task, targets))
    return Outcome()
