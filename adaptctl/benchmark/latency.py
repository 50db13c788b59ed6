"""A file's time for one image, as a multiple of a fixed layer's, so that it compares across machines."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from adaptctl.export.graph import trace
from adaptctl.runtime.model_file import open_model_file
from adaptctl.runtime.session import ImageSession

ROUNDS = 5
ROUND_SECONDS = 0.1
SIDE = 56


class _Yardstick(nn.Sequential):
    """120 million multiplications, in 3 x 3 convolutions."""

    def __init__(self) -> None:
        super().__init__(nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1))

    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(pixels.permute(0, 3, 1, 2).float()).mean(dim=(2, 3))


def relative_latencies(file: Path) -> list[float]:
    """On one thread of the CPU, the two in turn."""
    _, session, description = open_model_file(file, "cpu")
    with torch.random.fork_rng(devices=[]):
        yardstick = ImageSession(trace(_Yardstick(), SIDE, ["means"]).SerializeToString(), "cpu")
    random = np.random.default_rng(0)
    own, fixed = (
        random.integers(0, 256, (1, side, side, 3), np.uint8)
        for side in (description.preprocessing.size, SIDE)
    )
    return [
        _least_seconds(lambda: session.run_all(session.outputs, own))
        / _least_seconds(lambda: yardstick.run("means", fixed))
        for _ in range(ROUNDS)
    ]


def _least_seconds(call: Callable[[], object]) -> float:
    least, deadline = math.inf, time.perf_counter() + ROUND_SECONDS
    while (started := time.perf_counter()) < deadline or least == math.inf:
        call()
        least = min(least, time.perf_counter() - started)
    return least
