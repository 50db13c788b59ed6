"""Losses as pure tensor functions."""

import torch
from torch import Tensor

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
