"""Whether a batch of images has moved away from those that a model was made for.

It is the shift of the features' mean, in the directions in which those images hardly varied. Their classes
differ along the other directions, so a day with another mix of classes is no drift.
"""

import base64
from dataclasses import dataclass

import numpy as np

from adaptctl.artifacts.feature_summary import SKETCH_WIDTH
from adaptctl.runtime.answers import Answer

FEWEST_SCENES = 20
MOVED = 0.06


@dataclass(frozen=True)
class Drift:
    score: float | None
    """The squared shift, as a share of the batch's own variance: about 0 at the same site."""
    moved: bool | None
    """None for under 20 distinct scenes, or a file with no summary."""


class DriftMeter:
    """It takes answers in the order of their files, in constant memory."""

    def __init__(self) -> None:
        self._count, self._summarised = 0, 1
        self._squares = self._jumps = self._centre_error = 0.0
        self._total = self._last = np.zeros(SKETCH_WIDTH)

    def add(self, answer: Answer) -> None:
        for view in answer["views"]:
            if "sketch" in view:
                self._summarised, packed = view["sketch"]
                self._centre_error = view.get("centre_error", 0.0)
                sketch = np.frombuffer(base64.b64decode(packed), "<f2").astype(float)
                self._jumps += np.square(sketch - self._last).sum() if self._count else 0
                self._squares += sketch @ sketch
                self._count, self._total, self._last = self._count + 1, self._total + sketch, sketch

    def reading(self) -> Drift:
        count = max(2, self._count)
        shift = np.square(self._total / count).sum()
        variance = (self._squares - count * shift) / (count - 1)
        # Neighbours in a burst hardly differ, so the jumps between files count the distinct scenes.
        scenes = min(self._count, 1 + self._jumps / (2 * variance)) if variance > 1e-12 else 0
        if not scenes >= FEWEST_SCENES:
            return Drift(None, None)
        score = max(0.0, float((shift - self._centre_error) / variance - 1 / scenes - 1 / self._summarised))
        return Drift(round(score, 4), score > MOVED)
