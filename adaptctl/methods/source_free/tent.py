"""Tent (Wang et al., ICLR 2021): minimise entropy over the normalisation layers' scale and shift."""

from torch import Tensor

from adaptctl.errors import InputError
from adaptctl.methods.interface import Outcome, Setup
from adaptctl.methods.losses import entropy
from adaptctl.methods.source_free.adabn import adabn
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


def tent(setup: Setup) -> Outcome:
    """The paper predicts with each batch's own statistics. One image has none, so the site's are stored."""
    setup.classifier.requires_grad_(False)
    for parameter in norm_parameters(setup.classifier):
        parameter.requires_grad_(True)
    setup.trainer.fit(
        Tent(setup.classifier, setup.inputs, setup.trainer.compute), setup.settings.adapt, "tent"
    )
    return adabn(setup) if batch_norms(setup.classifier) else Outcome()
