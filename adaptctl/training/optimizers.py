"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable

import torch

from adaptctl.settings.schema import LoopSettings
from adaptctl.training.objective import Objective

# The share of the base rate, by progress from 0 to 1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "inverse-decay": lambda progress: (1 + 10 * progress) ** -0.75,
}


def make_optimizer(objective: Objective, settings: LoopSettings) -> torch.optim.Optimizer:
    in_trunk = set(objective.classifier.trunk.parameters())
    learning = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in learning if p in in_trunk], "base_lr": settings.trunk_lr},
        {"params": [p for p in learning if p not in in_trunk], "base_lr": settings.lr},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(
            groups, momentum=0.9, nesterov=True, weight_decay=settings.weight_decay, fused=True
        )
    return torch.optim.Adam(groups, weight_decay=settings.weight_decay, fused=True)


def set_learning_rates(optimizer: torch.optim.Optimizer, settings: LoopSettings, progress: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["base_lr"] * SCHEDULES[settings.schedule](progress)
