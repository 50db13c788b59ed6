"""What a model carries about its source: the mean feature vector and the size of each class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from adaptctl.arrays import EPSILON, Floats, Indices, group_means, unit_length
from adaptctl.errors import InputError


@dataclass(frozen=True)
class SourceSummary:
    class_means: Floats
    """[classes, width], of unit-length features."""
    class_counts: Indices
    int8_means: Floats | None = None
    """The same for features in int8, whose rounding would otherwise pass for a shift."""
    fp32_means: Floats | None = None

    @classmethod
    def of(cls, features: Floats, labels: Indices) -> Self:
        """Every class must occur in `labels`."""
        return cls(group_means(unit_length(features), labels), np.bincount(labels))

    def in_each_precision(self, shifts: Mapping[str, Floats]) -> Self:
        """`shifts` take the mean of these features to that of `fp32` and `int8` ones."""
        if "int8" not in shifts:
            return self
        int8, fp32 = (self.class_means + shifts[precision] for precision in ("int8", "fp32"))
        return replace(self, int8_means=int8, fp32_means=fp32)

    def for_features(self, *, int8: bool) -> Self:
        means = self.int8_means if int8 else self.fp32_means
        return self if means is None else replace(self, class_means=means)

    def shifted(self, shift: Floats) -> Self:
        """For one more precision, and that one alone. `shift` takes the mean of fp32 features to its own."""
        return type(self)(self.for_features(int8=False).class_means + shift, self.class_counts)

    @classmethod
    def if_complete(cls, features: Floats, labels: Indices, classes: int) -> Self | None:
        return cls.of(features, labels) if len(np.unique(labels)) == classes else None

    @classmethod
    def from_bytes(cls, stored: bytes, origin: Path, classes: int, width: int) -> Self:
        damaged = InputError(f"{origin} is damaged. Copy the model again, or make it anew.")
        try:
            summary = cls(**load(stored))
        except (SafetensorError, TypeError) as error:
            raise damaged from error
        counts = summary.class_counts
        for means in (summary.class_means, summary.int8_means, summary.fp32_means):
            if means is not None and not (
                (means.shape, counts.shape) == ((classes, width), (classes,)) and np.abs(means).max() <= 1
            ):
                raise damaged
        return summary

    def to_bytes(self) -> bytes:
        return save({name: value for name, value in vars(self).items() if value is not None})

    def class_scores(self, features: Floats) -> Floats:
        """How much of each class's mean a scene holds: about 1 for a member, in tight and loose classes."""
        # Measure from what all classes have in common, which is most of a feature vector after a ReLU.
        means = self.class_means
        classes, centre = len(means), means.mean(0)
        overlap = ((means @ means.T).sum() - np.square(means).sum()) / (classes * (classes - 1))
        origin = centre * np.clip(overlap / (centre @ centre + EPSILON), 0, 1)
        features, means = features - origin, means - origin
        return features @ means.T / (np.square(means).sum(1) + EPSILON)
