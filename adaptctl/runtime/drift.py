"""Whether a batch of images has moved away from those that a model was made for.

It is the shift of the features' mean, in the directions in which those images hardly varied. Their classes
differ along the other directions, so a day with another mix of classes is no drift.
"""

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from adaptctl.data.images import Vector
from adaptctl.records import StoredRecord
from adaptctl.runtime.answers import Answer

USUAL_DIRECTIONS = 64
SKETCH_WIDTH = 64
FEWEST_SUMMARISED = 32
FEWEST_SCENES = 20
MOVED = 0.06


class FeatureSummary(StoredRecord):
    images: PositiveInt
    centre: list[float]
    projection: str
    """float16 [width, 64] in base64: takes out the usual directions, and shortens what is left at random."""

    @classmethod
    def of(cls, features: Vector) -> Self:
        unit, width = _at_unit_length(features), features.shape[1]
        centre = unit.mean(axis=0)
        usual = np.linalg.svd(unit - centre, full_matrices=False)[2][
            : min(USUAL_DIRECTIONS, len(unit) // 3, width // 3)
        ]
        random = np.random.default_rng(0).normal(size=(width, SKETCH_WIDTH))
        projection = (random - usual.T @ (usual @ random)).astype("<f2")
        return cls(
            images=len(unit),
            centre=centre.tolist(),
            projection=base64.b64encode(projection.tobytes()).decode(),
        )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(base64.b64decode(self.projection)) != 2 * SKETCH_WIDTH * len(self.centre):
            raise ValueError("the projection does not fit the centre")
        return self

    @cached_property
    def _arrays(self) -> tuple[Vector, Vector]:
        projection = np.frombuffer(base64.b64decode(self.projection), "<f2").reshape(-1, SKETCH_WIDTH)
        return np.array(self.centre, np.float32), projection.astype(np.float32)

    def sketch(self, features: Vector) -> str:
        centre, projection = self._arrays
        return base64.b64encode(
            ((_at_unit_length(features) - centre) @ projection).astype("<f2").tobytes()
        ).decode()


def _at_unit_length(features: Vector) -> Vector:
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-12)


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
        self._squares = self._jumps = 0.0
        self._total = self._last = np.zeros(SKETCH_WIDTH)

    def add(self, answer: Answer) -> None:
        for view in answer["views"]:
            if "sketch" in view:
                self._summarised, packed = view["sketch"]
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
        score = max(0.0, float(shift / variance - 1 / scenes - 1 / self._summarised))
        return Drift(round(score, 4), score > MOVED)
