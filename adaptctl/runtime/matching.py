"""Which boxes of two answers for one image are the same objects."""

import numpy as np
from numpy.typing import NDArray

from adaptctl.runtime.detector import Found


def overlaps(first: Found, second: Found) -> NDArray[np.float32]:
    """[n, m]: intersection over union, and 0 between classes."""
    one, other = first.boxes_xyxy[:, None], second.boxes_xyxy[None]
    shared = (
        (np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2]))
        .clip(0)
        .prod(axis=2)
    )
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=2) for boxes in (one, other))
    return shared / np.maximum(areas - shared, 1e-9) * (first.labels[:, None] == second.labels)


def partner_scores(first: Found, second: Found, least_overlap: float = 0.5) -> NDArray[np.float32]:
    """[n]: for each box of `first`, the best score that `second` gives the same object, or 0."""
    return ((overlaps(first, second) >= least_overlap) * second.scores).max(axis=1, initial=0)
