"""A flat map of a few hundred feature vectors."""

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = 10
STEPS = 150


def flat_map(features: Tensor) -> Tensor:
    """[n, width] -> [n, 2] in 0..1, with neighbours kept close.

    t-SNE on the nearest-neighbour graph, from the two principal components. At this size it takes a
    tenth of the time that importing and running scikit-learn's would add to every `adapt`.
    """
    count = len(features)
    centred = functional.normalize(features - features.mean(dim=0), dim=1)
    similarity = centred @ centred.T
    points = torch.linalg.eigh(similarity).eigenvectors[:, -2:].contiguous() * 1e-2
    nearest = similarity.fill_diagonal_(-torch.inf).topk(min(NEIGHBOURS, count - 1)).indices
    affinity = torch.zeros(count, count).scatter_(1, nearest, 1.0)
    affinity = (affinity + affinity.T) / (2 * affinity.sum())
    velocity = torch.zeros_like(points)
    for step in range(STEPS):
        exaggeration = 6 if step < STEPS // 3 else 1
        closeness = torch.cdist(points, points).square_().add_(1).reciprocal_().fill_diagonal_(0)
        pull = (exaggeration * affinity - closeness / closeness.sum()).mul_(closeness)
        velocity = 0.8 * velocity + count / exaggeration * (
            pull @ points - pull.sum(dim=1, keepdim=True) * points
        )
        points = points + velocity
    points = points - points.amin(dim=0)
    return points / points.amax(dim=0).clamp(min=1e-9)
