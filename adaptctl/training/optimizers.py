"""Optimisers and learning-rate schedules."""

from typing import Any

import torch

from adaptctl.settings.loop import StepSettings
from adaptctl.training.objective import BaseObjective


def make_optimizer(objective: BaseObjective[Any], settings: StepSettings) -> torch.optim.Optimizer:
    rates, options = objective.rates(settings), objective.optimizer_options()
    alike: dict[tuple[tuple[str, object], ...], list[torch.nn.Parameter]] = {}
    for parameter in objective.parameters():
        if parameter.requires_grad:
            key = (("base_lr", rates.get(parameter, settings.lr)), *options.get(parameter, {}).items())
            alike.setdefault(key, []).append(parameter)
    groups = [{"params": parameters, **dict(key)} for key, parameters in alike.items()]
    if settings.optimizer == "adam":
        return torch.optim.Adam(groups, weight_decay=settings.weight_decay, fused=True)
    nesterov = settings.optimizer == "sgd"
    # Not fused, which fails once a parameter that had no gradient gets one, as a later stage's do.
    foreach = next(objective.parameters()).device.type in ("cpu", "cuda")  # MPS has no such kernels
    return torch.optim.SGD(
        groups, momentum=0.9, nesterov=nesterov, weight_decay=settings.weight_decay, foreach=foreach
    )


def set_learning_rates(optimizer: torch.optim.Optimizer, share: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["base_lr"] * share
