"""torch's Adam and SGD for a few numpy arrays, which they change in place."""

import math
from collections.abc import Sequence

import numpy as np

from adaptctl.arrays import Floats
from adaptctl.settings.loop import StepSettings

BETAS = 0.9, 0.999
ADAM_EPSILON = 1e-8
MOMENTUM = 0.9
PIECE = 2**16
"""Values that are stepped together, so that a wide neck's many passes stay in the CPU's cache."""


class Optimizer:
    def __init__(self, parameters: Sequence[Floats], settings: StepSettings) -> None:
        self._settings, self._steps = settings, 0
        self._states = [(one.reshape(-1), *np.zeros((2, one.size), np.float32)) for one in parameters]

    def step(self, gradients: Sequence[Floats], rate: float) -> None:
        settings, self._steps = self._settings, self._steps + 1
        if settings.clip:
            length = math.sqrt(sum(np.vdot(one, one) for one in gradients))
            gradients = [one * min(1.0, settings.clip / (length + 1e-6)) for one in gradients]
        for state, whole in zip(self._states, gradients, strict=True):
            for start in range(0, whole.size, PIECE):
                value, mean, square, gradient = (
                    one[start : start + PIECE] for one in (*state, whole.ravel())
                )
                if settings.weight_decay:
                    gradient = gradient + settings.weight_decay * value
                value -= rate * self._direction(gradient, mean, square)

    def _direction(self, gradient: Floats, mean: Floats, square: Floats) -> Floats:
        if self._settings.optimizer != "adam":
            mean *= MOMENTUM
            mean += gradient
            return gradient + MOMENTUM * mean if self._settings.optimizer == "sgd" else mean
        first, second = BETAS
        mean += (1 - first) * (gradient - mean)
        square += (1 - second) * (gradient * gradient - square)
        spread = np.sqrt(square / (1 - second**self._steps)) + ADAM_EPSILON
        return mean / ((1 - first**self._steps) * spread)
