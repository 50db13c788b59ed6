"""Grouping near-duplicate images, such as a burst, into scenes."""

import math
from collections.abc import Iterator

import numpy as np

from adaptctl.arrays import Floats, Indices, group_means, unit_length

SAME_SCENE_SIMILARITY = 0.9  # cosine, once the site's mean is removed
SAME_PICTURE_SIMILARITY = 0.995  # plain cosine: centring would blow up the noise of a one-scene site
BLOCK_ROWS = 256  # several blocks of similarities are alive at once


def group_scenes(features: Floats) -> Indices:
    """Number the distinct scenes among unit-length features."""
    first = _group_near_duplicates(features)
    if first.max() + 1 == len(features):
        return first
    # Averaging removes jitter, so a second pass joins the parts of a burst that the first left apart.
    return _group_near_duplicates(unit_length(group_means(features, first)))[first]


def similarities(rows: Floats) -> Iterator[tuple[slice, Floats]]:
    """The products of all pairs, block by block. A row's with itself is below every other."""
    for start in range(0, len(rows), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        products = rows[block] @ rows.T
        np.fill_diagonal(products[:, start:], -2)
        yield block, products


def _group_near_duplicates(features: Floats) -> Indices:
    """Each leader takes its own duplicates only: chains would join a whole day of slowly changing frames."""
    count, mean = len(features), features.mean(0)
    along_mean = features @ mean - mean @ mean / 2
    lengths = np.linalg.norm(features - mean, axis=1)
    duplicates = np.empty((count, math.ceil(count / 8)), np.uint8)  # one bit a pair
    crowding = np.empty(count)
    for block, plain in similarities(features):
        # The plain cosine at which the centred one is that of the same scene.
        needed = SAME_SCENE_SIMILARITY * lengths[block, None] * lengths
        needed += along_mean
        needed += along_mean[block, None]
        alike = plain > np.minimum(needed, SAME_PICTURE_SIMILARITY, out=needed)
        duplicates[block] = np.packbits(alike, axis=1)
        crowding[block] = plain.sum(1, where=alike)
    leader, free = np.arange(count), np.ones(count, bool)
    for image in (-crowding).argsort(kind="stable")[: np.count_nonzero(crowding)]:
        if free[image]:
            free[image] = False
            taken = np.unpackbits(duplicates[image], count=count).view(bool) & free
            leader[taken] = image
            free &= ~taken
    return np.unique(leader, return_inverse=True)[1]
