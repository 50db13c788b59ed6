"""Grouping near-duplicate images, such as a burst, into scenes."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

SAME_SCENE_SIMILARITY = 0.9  # cosine, once the site's mean is removed
SAME_PICTURE_SIMILARITY = 0.995  # plain cosine: centring would blow up the noise of a one-scene site
BLOCK_ROWS = 256  # several blocks of similarities are alive at once
EPSILON = 1e-9


def group_means(values: Tensor, groups: Tensor) -> Tensor:
    sizes = groups.bincount()
    return values.new_zeros(len(sizes), values.shape[1]).index_add_(0, groups, values) / sizes[:, None]


def group_scenes(features: Tensor) -> Tensor:
    """Number the distinct scenes among unit-length features."""
    first = _group_near_duplicates(features)
    if first.max() + 1 == len(features):
        return first
    # Averaging removes jitter, so a second pass joins the parts of a burst that the first left apart.
    return _group_near_duplicates(normalize(group_means(features, first), dim=1))[first]


def _group_near_duplicates(features: Tensor) -> Tensor:
    """Each leader takes its own duplicates only: chains would join a whole day of slowly changing frames."""
    count = len(features)
    mean = features.mean(0)
    along_mean = features @ mean - mean.square().sum() / 2
    lengths = (features - mean).norm(dim=1)
    duplicates = torch.empty(count, count, dtype=torch.bool)
    crowding = torch.empty(count)
    for block in torch.arange(count).split(BLOCK_ROWS):
        plain = features[block] @ features.T
        centred = (plain - along_mean[block, None] - along_mean) / (lengths[block, None] * lengths + EPSILON)
        alike = (centred > SAME_SCENE_SIMILARITY) | (plain > SAME_PICTURE_SIMILARITY)
        alike[torch.arange(len(block)), block] = False
        duplicates[block] = alike
        crowding[block] = (plain * alike).sum(1)
    leader = torch.arange(count)
    free = torch.ones(count, dtype=torch.bool)
    for image in crowding.argsort(descending=True)[: int(crowding.count_nonzero())].tolist():
        if free[image]:
            free[image] = False
            taken = duplicates[image] & free
            leader[taken] = image
            free &= ~taken
    return leader.unique(return_inverse=True)[1]
