"""Teaching an ordinary model the answers that were worked out for a whole site at once."""

from torch import Tensor
from torch.nn import functional

from adaptctl.methods.source_free.task import Task
from adaptctl.training.inputs import Batch
from adaptctl.training.objective import Objective


class Distillation(Objective):
    targets: Tensor
    """[images, classes]: each row is probabilities times the weight of its image."""

    def __init__(self, task: Task, targets: Tensor) -> None:
        super().__init__(task.classifier, task.inputs, task.trainer.compute)
        self.register_buffer("targets", targets)

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.classifier(batch.inputs)
        return {"distillation": functional.cross_entropy(logits, self.targets[batch.indices])}


def distil(task: Task, objective: Distillation) -> None:
    task.classifier.set_trainable(task.settings.adapt, neck=True, hypothesis=False)
    task.trainer.fit(objective, task.settings.adapt, "distillation")
