"""Which images a batch holds. That depends on its number alone, so a run resumes anywhere."""

from functools import lru_cache

import numpy as np

from adaptctl.arrays import Indices


@lru_cache(maxsize=8)
def shuffled(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng((seed, epoch)).permutation(count)


def batches_per_epoch(count: int, batch_size: int) -> int:
    """A batch of one is dropped: BatchNorm cannot train on it."""
    full, rest = divmod(count, batch_size)
    return max(1, full + (rest > 1))


def batch_indices(count: int, batch_size: int, seed: int, number: int) -> Indices:
    epoch, position = divmod(number, batches_per_epoch(count, batch_size))
    return shuffled(count, seed, epoch)[position * batch_size : (position + 1) * batch_size]
