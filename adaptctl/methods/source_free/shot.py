"""SHOT: source hypothesis transfer (Liang, Hu and Feng, ICML 2020)."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.interface import Outcome, Setup
from adaptctl.methods.losses import diversity, entropy
from adaptctl.methods.source_free.settings import ShotSettings
from adaptctl.models.classifier import Classifier
from adaptctl.models.devices import Compute
from adaptctl.training.inputs import Batch, Inputs
from adaptctl.training.objective import Objective


def centroid_pseudo_labels(embeddings: Tensor, probabilities: Tensor, min_cluster: int = 0) -> Tensor:
    """[n, width], [n, classes] -> [n]: the nearest class centroid by cosine, in two passes.

    The first pass weighs images by `probabilities`, the second by the first's labels. A class competes
    only while more than `min_cluster` images carry it. Unlike the paper's code, the largest always does.
    """
    classes = probabilities.shape[1]
    points = functional.normalize(functional.pad(embeddings, (0, 1), value=1.0), dim=1)
    membership, labels = probabilities, probabilities.argmax(dim=1)
    for _ in range(2):
        counts = labels.bincount(minlength=classes)
        competes = (counts > min_cluster) | (counts == counts.max())
        similarity = points @ functional.normalize(membership.T @ points, dim=1).T
        labels = similarity.masked_fill(~competes, -torch.inf).argmax(dim=1)
        membership = functional.one_hot(labels, classes).to(points.dtype)
    return labels


class Shot(Objective):
    pseudo_labels: Tensor
    known: Tensor
    """Which images show a source class: all, but in the open-set variant."""

    def __init__(
        self, classifier: Classifier, site: Inputs, settings: ShotSettings, compute: Compute
    ) -> None:
        super().__init__(classifier, site, compute)
        self.settings = settings
        self.register_buffer("pseudo_labels", torch.zeros(len(site), dtype=torch.long))
        self.register_buffer("known", torch.ones(len(site), dtype=torch.bool))

    def start_epoch(self, epoch: int) -> None:
        if self.settings.pseudo_label_weight:
            embeddings, logits = self.infer(self.inputs)
            self.pseudo_labels = centroid_pseudo_labels(
                embeddings, logits.softmax(dim=1), self.settings.min_cluster
            )

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.classifier(batch.inputs)
        probabilities = logits.softmax(dim=1)
        known = self.known[batch.indices].float()
        weights = known / known.sum().clamp(min=1)
        disagreement = functional.cross_entropy(logits, self.pseudo_labels[batch.indices], reduction="none")
        return {
            "entropy": (weights * entropy(probabilities)).sum(),
            "diversity": self.settings.diversity_weight * diversity(probabilities),
            "pseudo_label": self.settings.pseudo_label_weight * (weights * disagreement).sum(),
        }


def fit_shot(
    setup: Setup, classifier: Classifier, site: Inputs, kind: type[Shot] = Shot, name: str = "shot"
) -> Shot:
    classifier.set_trainable(setup.settings.adapt, neck=True, hypothesis=False)
    objective = kind(classifier, site, setup.settings.shot, setup.trainer.compute)
    setup.trainer.fit(objective, setup.settings.adapt, name)
    return objective


def shot(setup: Setup) -> Outcome:
    fit_shot(setup, setup.classifier, setup.inputs)
    return Outcome()
