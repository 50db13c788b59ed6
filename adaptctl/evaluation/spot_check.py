"""Settling a verdict with a few labels.

Where two models agree, a label cannot tell them apart. So the check samples only scenes on which they
disagree, and at random: a sample picked any other way would bias the estimate.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adaptctl.data.site import Disagreement, SpotCheck

SAMPLE_SIZE = 40
PICTURE_CHOICES = ("before", "after", "same")
"""For a detector, the label says which of the report's two pictures has the better boxes."""
Z_95 = 1.96


def plan_spot_check(
    paths: Sequence[str],
    incumbent: Sequence[str],
    candidate: Sequence[str],
    scenes: NDArray[np.int64],
    seed: int,
) -> SpotCheck:
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(paths))
    one_a_scene = random.permutation(shuffled[np.unique(scenes[shuffled], return_index=True)[1]])
    changed = [index for index in one_a_scene if incumbent[index] != candidate[index]]
    sample = [
        Disagreement(path=paths[i], incumbent=incumbent[i], candidate=candidate[i])
        for i in changed[:SAMPLE_SIZE]
    ]
    return SpotCheck(scenes=len(one_a_scene), changed_scenes=len(changed), sample=sample)


class Gain(NamedTuple):
    """The candidate's accuracy less the incumbent's, over the site's scenes."""

    wins: int
    losses: int
    labelled: int
    estimate: float
    low: float
    high: float


def measure_gain(check: SpotCheck, labels: Mapping[str, str]) -> Gain:
    """A 95% interval for paired proportions (Bonett and Price 2012), exact once every change is labelled."""
    answered = [item for item in check.sample if item.path in labels]
    wins = sum(labels[item.path] == item.candidate for item in answered)
    losses = sum(labels[item.path] == item.incumbent for item in answered)
    count, unseen = len(answered), check.changed_scenes - len(answered)
    win_rate, loss_rate = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    lead = win_rate - loss_rate
    margin = Z_95 * math.sqrt((win_rate + loss_rate - lead**2) / (count + 2) * unseen * check.changed_scenes)
    low, high = (
        (wins - losses + min(max(unseen * lead + side * margin, -unseen), unseen)) / check.scenes
        for side in (-1, 1)
    )
    return Gain(wins, losses, count, (wins - losses + unseen * lead) / check.scenes, low, high)
