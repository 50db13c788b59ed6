"""Losses as pure tensor functions."""

import torch
from torch import Tensor
from torch.nn import functional

LOG_FLOOR = 1e-5


def entropy(probabilities: Tensor) -> Tensor:
    """[..., classes] -> [...], in nats."""
    return -(probabilities * torch.log(probabilities + LOG_FLOOR)).sum(dim=-1)


def diversity(probabilities: Tensor) -> Tensor:
    """[n, classes] -> minus the entropy of the mean row: lowest, -ln(classes), at equal class shares.

    With the mean `entropy` it makes SHOT's information maximisation (Liang et al. 2020).
    """
    return -entropy(probabilities.mean(dim=0))


def attraction(probabilities: Tensor, neighbours: Tensor) -> Tensor:
    """[n, classes], [n, k, classes] -> minus each row's agreement with its k neighbours, summed (AaD)."""
    return -(probabilities.unsqueeze(1) * neighbours).sum() / len(probabilities)


def dispersion(probabilities: Tensor) -> Tensor:
    """[n, classes] -> each row's agreement with every other row, summed (AaD). It grows with n."""
    return (probabilities.sum(dim=0).square().sum() - probabilities.square().sum()) / len(probabilities)


def focal(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """[n, classes], [n] -> [n]: (1 - p)^gamma * -ln p, with p the softmax's share for the true class.

    Lin et al. 2017 in the form that TDD uses: no class weight, and background is a class like any other.
    """
    surprise = functional.cross_entropy(logits, labels, reduction="none")
    # The floor keeps the gradient finite at p = 1 for gamma below 1.
    return (-torch.expm1(-surprise)).clamp(min=1e-12) ** gamma * surprise
