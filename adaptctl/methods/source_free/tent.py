"""Tent (Wang et al., ICLR 2021): minimise entropy over the normalisation layers' scale and shift."""

from torch import Tensor

from adaptctl.errors import InputError
from adaptctl.methods.losses import entropy
from adaptctl.methods.source_free.adabn import adabn
from adaptctl.methods.source_free.task import Outcome, Task
from adaptctl.models.classifier import Classifier, batch_norms, norm_parameters
from adaptctl.training.inputs import Batch
from adaptctl.training.objective import Objective


def require_norm(classifier: Classifier) -> None:
    if not norm_parameters(classifier):
        raise InputError(
            "tent cannot act on this model, which has no normalisation layers. Use --method auto."
        )


class Tent(Objective):
    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {"entropy": entropy(self.classifier(batch.inputs).softmax(dim=1)).mean()}


def tent(task: Task) -> Outcome:
    """The paper predicts with each batch's own statistics. One image has none, so the site's are stored."""
    task.classifier.requires_grad_(False)
    for parameter in norm_parameters(task.classifier):
        parameter.requires_grad_(True)
    task.trainer.fit(Tent(task.classifier, task.inputs, task.trainer.compute), task.settings.adapt, "tent")
    return adabn(task) if batch_norms(task.classifier) else Outcome()
