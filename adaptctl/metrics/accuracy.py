"""Scores of a classifier on labelled images. In numpy alone, so that a site can compute them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptctl.arrays import Floats, Indices

ClassTable = tuple[Sequence[str], Sequence[tuple[str, int, Sequence[float | None]]]]
"""The header, and for each class its name, a count and its scores."""
CALIBRATION_BINS = 15


@dataclass(frozen=True)
class ClassScores:
    images: int
    recall: float | None
    """None for a class with no images."""
    precision: float | None
    """None for a class that was never predicted."""
    f1: float | None


@dataclass(frozen=True)
class Scores:
    images: int
    accuracy: float
    balanced_accuracy: float
    """The mean recall of the classes that have images."""
    calibration_error: float
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]
    """Rows are true classes and columns predicted ones, in the order of `per_class`."""

    def headline(self, prefix: str = "") -> dict[str, float]:
        names = ("accuracy", "balanced_accuracy", "calibration_error")
        return {prefix + name: getattr(self, name) for name in names}

    def class_table(self) -> ClassTable:
        rows = [
            (name, one.images, (one.recall, one.precision, one.f1)) for name, one in self.per_class.items()
        ]
        return ("class", "images", "recall", "precision", "F1"), rows


def score(probabilities: Floats, labels: Indices, classes: Sequence[str]) -> Scores:
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (labels, probabilities.argmax(axis=1)), 1)
    counts = zip(
        confusion.diagonal().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist(), strict=True
    )
    per_class = [
        ClassScores(true, _ratio(hits, true), _ratio(hits, predicted), _ratio(2 * hits, true + predicted))
        for hits, true, predicted in counts
    ]
    return Scores(
        images=len(labels),
        accuracy=float(confusion.trace() / len(labels)),
        balanced_accuracy=float(np.mean([one.recall for one in per_class if one.recall is not None])),
        calibration_error=calibration_error(probabilities, labels),
        per_class=dict(zip(classes, per_class, strict=True)),
        confusion=confusion.tolist(),
    )


def calibration_error(probabilities: Floats, labels: Indices) -> float:
    """The expected gap between confidence and accuracy, over equal-width bins of confidence."""
    confidence = probabilities.max(axis=1).astype(float)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=(probabilities.argmax(axis=1) == labels) - confidence)
    return float(np.abs(gaps).sum() / len(labels))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
