"""FADA's mathematics (Peng et al., ICLR 2020): a source's step, and the attention over the sources."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptctl.artifacts.weights import Weights
from adaptctl.methods.alignment.adversary import Identifier, Space, fixed, small_network
from adaptctl.methods.generalization.erm import Erm
from adaptctl.methods.generalization.settings import TrainSettings
from adaptctl.methods.generalization.validation import Labelled, Validation
from adaptctl.methods.losses import inverted_label_loss, mutual_information, reverse_gradient
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute
from adaptctl.training.inputs import Batch

SPECIFIC_WIDTH = 32
# The paper gives no weights. These are of the size that its first author's DAL uses.
CONFUSION_WEIGHT = 0.01
INFORMATION_WEIGHT = 1e-4
RECONSTRUCTION_WEIGHT = 0.01
SOURCE_ADVERSARY_WEIGHT = 0.1
ATTENTION_TEMPERATURE = 0.15

Tensors = dict[str, Tensor]


class Disentangler(nn.Module):
    """The neck makes the part of the trunk's features that all domains share. This makes the rest."""

    def __init__(self, model: Weights) -> None:
        super().__init__()
        feature_width, neck_width = model.architecture.feature_width, model.architecture.neck_width
        self.specific = nn.Linear(feature_width, SPECIFIC_WIDTH)
        self.class_identifier = nn.Linear(SPECIFIC_WIDTH, model.classes)
        self.critic = small_network(neck_width + SPECIFIC_WIDTH, 1, SPECIFIC_WIDTH)
        self.reconstructor = nn.Linear(neck_width + SPECIFIC_WIDTH, feature_width)

    def forward(self, features: Tensor, invariant: Tensor, labels: Tensor) -> Tensors:
        features, invariant = (functional.layer_norm(part, part.shape[1:]) for part in (features, invariant))
        specific = self.specific(features)
        both = torch.cat([invariant, specific], dim=1)
        apart = torch.cat([invariant, specific.roll(1, dims=0)], dim=1)
        # The critic raises its bound on the mutual information, and the two parts lower it.
        scores = self.critic(reverse_gradient(torch.stack([both, apart]), INFORMATION_WEIGHT)).squeeze(2)
        with fixed(self.class_identifier):
            confusion = -self.class_identifier(specific).log_softmax(dim=1).mean()
        return {
            "class_identifier": functional.cross_entropy(self.class_identifier(specific.detach()), labels),
            "class_confusion": CONFUSION_WEIGHT * confusion,
            # Bounded scores: the critic could otherwise raise a finite batch's bound without end.
            "information": -mutual_information(*(5 * scores.tanh())),
            "reconstruction": RECONSTRUCTION_WEIGHT
            * functional.mse_loss(self.reconstructor(both), features.detach()),
        }


class SourceRound(Erm):
    """A source's steps in any round but the first, which is plain ERM."""

    def __init__(
        self,
        classifier: Classifier,
        training: Labelled,
        settings: TrainSettings,
        neck_lr: float,
        compute: Compute,
        disentangler: Disentangler | None,
        adversary: tuple[Space, Identifier] | None,
    ) -> None:
        settings = settings.replace(keep="last", neck_lr=neck_lr)
        super().__init__(classifier, training, Validation([]), settings, compute)
        self.disentangler = disentangler
        self.adversary = nn.ModuleList(adversary or ()).requires_grad_(False)

    def losses(self, batch: Batch, progress: float) -> Tensors:
        features = self.classifier.trunk(batch.inputs).float()
        embeddings = self.classifier.through_neck(features)
        losses = self.supervised(self.classifier.classify(embeddings), batch)
        with torch.autocast(features.device.type, enabled=False):
            if self.disentangler:
                losses |= self.disentangler(features, embeddings, self.labels[batch.indices])
            if self.adversary:
                space, identifier = self.adversary
                logits = identifier(space(self.classifier, embeddings))
                losses["adversarial"] = SOURCE_ADVERSARY_WEIGHT * inverted_label_loss(logits, from_site=False)
        return losses


def average(updates: Sequence[Mapping[str, Tensor]], weights: Tensor) -> Tensors:
    def mean(name: str) -> Tensor:
        if not updates[0][name].is_floating_point():  # BatchNorm's count of batches
            return updates[0][name]
        return torch.tensordot(weights, torch.stack([update[name] for update in updates]), dims=1)

    return {name: mean(name) for name in updates[0]}


def looseness(logits: Tensor) -> float:
    """The inertia of the site's predictions, with one cluster at each class: 0 where all are certain.

    The paper clusters features, whose inertia falls when they merely shrink and says nothing of the
    hypothesis. With a frozen trunk, that is nearly all that a source changes.
    """
    probabilities = logits.softmax(dim=1)
    return float((1 - 2 * probabilities.amax(dim=1) + probabilities.square().sum(dim=1)).mean())


def attention(gains: Tensor) -> Tensor:
    return (gains / ATTENTION_TEMPERATURE).softmax(dim=0)
