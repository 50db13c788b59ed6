"""Settling a verdict with a few labels.

Where two models agree, a label cannot tell them apart. So the check samples only scenes on which they
disagree, and at random: a sample picked any other way would bias the estimate.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptctl.arrays import Indices
from adaptctl.artifacts.description import TITLES, VariantName, VerdictName
from adaptctl.data.files import ImageFile
from adaptctl.data.site import Disagreement, SpotCheck
from adaptctl.records import digest_of

SAMPLE_SIZE = 40
PICTURE_CHOICES = ("before", "after", "same")
"""For a detector, the label says which of the report's two pictures has the better boxes."""
Z_95 = 1.96


def plan_spot_check(
    paths: Sequence[str],
    deployed: Sequence[str],
    candidate: Sequence[str],
    scenes: Indices,
    seed: int,
    digests: Sequence[str] = (),
) -> SpotCheck:
    """An image draws its lot from its content, so a later check asks mostly for those already labelled."""
    lots = np.array([int(digest_of(seed, name)[:12], 16) / 16**12 for name in digests or paths])
    order = lots.argsort()
    _, first, sizes = np.unique(scenes[order], return_index=True, return_counts=True)
    one_a_scene = order[first]
    # The lowest of many lots is lower, which would favour long bursts.
    fair = 1 - (1 - lots[one_a_scene]) ** sizes
    changed = [index for index in one_a_scene[fair.argsort()].tolist() if deployed[index] != candidate[index]]
    sample = [
        Disagreement(
            path=paths[i],
            incumbent=deployed[i],
            candidate=candidate[i],
            sha256=digests[i] if digests else None,
        )
        for i in changed[:SAMPLE_SIZE]
    ]
    return SpotCheck(scenes=len(one_a_scene), changed_scenes=len(changed), sample=sample)


class Gain(NamedTuple):
    """The candidate's accuracy less the deployed model's, over the site's scenes."""

    wins: int
    losses: int
    labelled: int
    estimate: float
    low: float
    high: float

    @property
    def decision(self) -> VerdictName | None:
        return "accept" if self.low > 0 else "keep-source" if self.high <= 0 else None

    def reasons(self, deployed: VariantName) -> list[str]:
        return [
            f"Of {self.labelled} labelled images on which they disagree, the candidate has {self.wins} right "
            f"and the {TITLES[deployed]} model {self.losses}.",
            f"That is {100 * self.estimate:+.1f} points over the site "
            f"(95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}).",
        ]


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


def bound_gain(check: SpotCheck, labels: Mapping[str, str]) -> Gain:
    """For labels of which some are older than the check. Its blank rows are then the new scenes, of which
    the old ones say nothing, so the interval holds whichever way those go.
    """
    low, high = (
        measure_gain(check, {item.path: getattr(item, side) for item in check.sample} | dict(labels))
        for side in ("incumbent", "candidate")
    )
    return measure_gain(check, labels)._replace(low=low.low, high=high.high)


class Tally(NamedTuple):
    """Of all the labelled images on which a challenger and the deployed model disagree."""

    wins: int
    losses: int
    labelled: int

    @classmethod
    def of(cls, labels: Sequence[str | None], deployed: Sequence[str], challenger: Sequence[str]) -> Tally:
        disputed = [
            one for one in zip(labels, deployed, challenger, strict=True) if one[0] and one[1] != one[2]
        ]
        wins = sum(label == new for label, _, new in disputed)
        return cls(wins, sum(label == old for label, old, _ in disputed), len(disputed))

    @property
    def is_clear(self) -> bool:
        """By a sign test."""
        return abs(self.wins - self.losses) > Z_95 * math.sqrt(self.wins + self.losses)


def with_known_labels(
    decision: VerdictName, reasons: list[str], check: SpotCheck, tally: Tally, deployed: VariantName
) -> tuple[VerdictName, list[str]]:
    """A verdict that was reached without labels, in the light of those that the site already has."""
    labels = {item.path: item.label for item in check.sample if item.label}
    if labels and (gain := bound_gain(check, labels)).decision:
        decision, reasons = (
            gain.decision or decision,
            ["The site's earlier labels settle it.", *gain.reasons(deployed)],
        )
    if decision == "accept" and tally.losses > tally.wins:
        against = (
            f"The site's labels lean against the candidate: where they disagree, it has {tally.wins} right "
            f"and the {TITLES[deployed]} model {tally.losses}."
        )
        return "keep-source" if tally.is_clear else "review", [against]
    return decision, reasons


def spot_check_of(
    compared: Sequence[str],
    root: Path,
    files: Sequence[ImageFile],
    deployed: Sequence[str],
    candidate: Sequence[str],
    scenes: Indices,
    seed: int,
) -> SpotCheck:
    """`compared` are the digests of the two models, which enter the check's id."""
    paths = [file.path.relative_to(root).as_posix() for file in files]
    check = plan_spot_check(paths, deployed, candidate, scenes, seed, [file.digest for file in files])
    # It starts with a letter, so that no spreadsheet takes it for a number.
    return check.replace(id=f"c{digest_of(compared, check.model_dump())[:7]}")
