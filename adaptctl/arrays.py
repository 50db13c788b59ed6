"""The few operations on rows of numbers that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
EPSILON = 1e-9


def unit_length(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def entropy(shares: Floats) -> Floats:
    """In nats, along the last axis."""
    return -(shares * np.log(np.maximum(shares, 1e-30))).sum(axis=-1)


def one_hot(labels: Indices, classes: int) -> Floats:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)


def chosen(rows: Floats, columns: Indices) -> Floats:
    """One value from each row."""
    return rows[np.arange(len(rows)), columns]


def group_means(rows: Floats, groups: Indices) -> Floats:
    """Every number up to the largest of `groups` must occur."""
    sizes = np.bincount(groups)
    sums = np.add.reduceat(rows[groups.argsort(kind="stable")], sizes.cumsum() - sizes)
    return sums / sizes[:, None].astype(rows.dtype)


def lerp(start: Floats, end: Floats, share: float) -> Floats:
    return start + share * (end - start)
