"""The summary of a model's own images, against which `runtime/drift.py` measures a batch."""

import base64
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from adaptctl.arrays import Floats, unit_length
from adaptctl.data.images import Vector
from adaptctl.records import StoredRecord

USUAL_DIRECTIONS = 64
SKETCH_WIDTH = 64
FEWEST_SUMMARISED = 32


class FeatureSummary(StoredRecord):
    images: PositiveInt
    centre: list[float]
    projection: str
    """float16 [width, 64] in base64: takes out the usual directions, and shortens what is left at random."""
    centre_error: NonNegativeFloat = Field(0, exclude_if=lambda error: not error)
    """The expected squared length of a sketch's error, where the centre was moved by a few images' word."""

    @classmethod
    def of(cls, features: Floats) -> Self:
        unit, width = unit_length(features), features.shape[1]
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

    def moved(self, differences: Floats) -> Self:
        """For features in another precision. `differences` are those of a few images, at unit length."""
        centre, projection = self._arrays
        error = (differences @ projection).var(axis=0, ddof=1).sum() / len(differences)
        return type(self)(
            images=self.images,
            centre=(centre + differences.mean(axis=0)).tolist(),
            projection=self.projection,
            centre_error=float(error),
        )

    def sketch(self, features: Floats) -> str:
        centre, projection = self._arrays
        return base64.b64encode(
            ((unit_length(features) - centre) @ projection).astype("<f2").tobytes()
        ).decode()
