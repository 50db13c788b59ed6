"""SHOT: source hypothesis transfer (Liang, Hu and Feng, ICML 2020)."""

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.methods.losses import diversity, entropy
from adaptctl.models.classifier import Classifier
from adaptctl.settings.methods import ShotSettings
from adaptctl.settings.schema import Settings
from adaptctl.training.devices import Compute
from adaptctl.training.inputs import Batch, Inputs
from adaptctl.training.loop import Trainer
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

    def __init__(
        self, classifier: Classifier, site: Inputs, settings: ShotSettings, compute: Compute
    ) -> None:
        super().__init__(classifier, site, compute)
        self.settings = settings
        self.register_buffer("pseudo_labels", torch.zeros(len(site), dtype=torch.long))

    def start_epoch(self, epoch: int) -> None:
        if self.settings.pseudo_label_weight:
            embeddings, logits = self.infer(self.inputs)
            self.pseudo_labels = centroid_pseudo_labels(
                embeddings, logits.softmax(dim=1), self.settings.min_cluster
            )

    def losses(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.classifier(batch.inputs)
        probabilities = logits.softmax(dim=1)
        disagreement = functional.cross_entropy(logits, self.pseudo_labels[batch.indices])
        return {
            "entropy": entropy(probabilities).mean(),
            "diversity": self.settings.diversity_weight * diversity(probabilities),
            "pseudo_label": self.settings.pseudo_label_weight * disagreement,
        }


def shot(classifier: Classifier, site: Inputs, settings: Settings, trainer: Trainer) -> None:
    classifier.set_trainable(settings.adapt, neck=True, hypothesis=False)
    trainer.fit(Shot(classifier, site, settings.shot, trainer.compute), settings.adapt, "shot")
