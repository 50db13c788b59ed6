"""Open-set SHOT, for a site with things that the source never saw."""

import torch
from torch import Tensor

from adaptctl.methods.interface import Outcome, Setup
from adaptctl.methods.losses import entropy_share
from adaptctl.methods.source_free.shot import Shot, centroid_pseudo_labels, fit_shot


def two_means_border(values: Tensor) -> float:
    """The border of the best split of [n] values into a low and a high group."""
    ordered = values.cpu().double().sort().values  # MPS has no float64
    low_count = torch.arange(1, len(ordered))
    high_count = len(ordered) - low_count
    low_sum = ordered.cumsum(dim=0)[:-1]
    low, high = low_sum / low_count, (ordered.sum() - low_sum) / high_count
    best = (low_count * high_count * (high - low) ** 2).argmax()
    return float(low[best] + high[best]) / 2


class OpenShot(Shot):
    """At each epoch, the images in the high-entropy group count as unknown and get no pseudo-label."""

    def start_epoch(self, epoch: int) -> None:
        embeddings, logits = self.infer(self.inputs)
        entropies = entropy_share(logits)
        self.known = entropies <= max(two_means_border(entropies), entropies.min().item())
        self.pseudo_labels[self.known] = centroid_pseudo_labels(
            embeddings[self.known], logits[self.known].softmax(dim=1), self.settings.min_cluster
        )


def shot_open(setup: Setup) -> Outcome:
    """The paper splits each test set anew. Here the last border is kept, so that one image can be judged."""
    _, logits = fit_shot(setup, setup.classifier, setup.inputs, OpenShot).infer(setup.inputs)
    return Outcome(unknown_entropy=two_means_border(entropy_share(logits)))
