"""How much an int8 or fp16 file has lost against the full one. It needs no labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptctl.data.images import Vector
from adaptctl.runtime.detector import CONFIDENT, Found
from adaptctl.runtime.matching import partner_scores

LEAST_SAME_LABELS = 0.92
MOST_EXPECTED_LOSS = 0.01
LEAST_SAME_BOXES = 0.97
KEPT_SCORE_SHARE = 0.6
FEWEST_BOXES = 20


class Agreement(NamedTuple):
    share: float
    """Of the labels, or of the confident boxes, that are the same."""
    problem: str | None


def label_agreement(full: Sequence[Vector], reduced: Sequence[Vector]) -> Agreement:
    exact, rounded = np.stack(full), np.stack(reduced)
    same = float((exact.argmax(axis=1) == rounded.argmax(axis=1)).mean())
    # By the full model's calibrated probabilities: a changed answer costs little where it was a toss-up.
    loss = float((exact.max(axis=1) - exact[np.arange(len(exact)), rounded.argmax(axis=1)]).mean())
    if same >= LEAST_SAME_LABELS and loss <= MOST_EXPECTED_LOSS and np.isfinite(rounded).all():
        return Agreement(same, None)
    return Agreement(
        same,
        f"it keeps {same:.1%} of the labels (needed: {LEAST_SAME_LABELS:.0%}), for an expected loss of "
        f"{100 * loss:.1f} points (allowed: {100 * MOST_EXPECTED_LOSS:.0f})",
    )


def box_agreement(full: Sequence[Found], reduced: Sequence[Found]) -> Agreement:
    """Both ways, so that an invented box counts as a lost one does."""
    scores = np.sort(np.concatenate([found.scores for found in full]))
    if len(scores) < FEWEST_BOXES:
        return Agreement(0, f"the full model finds only {len(scores)} boxes to compare; give other --images")
    least = min(CONFIDENT, scores[-FEWEST_BOXES])
    kept = [
        partner_scores(sure, other) >= KEPT_SCORE_SHARE * sure.scores
        for pair in zip(full, reduced, strict=True)
        for one, other in (pair, pair[::-1])
        for sure in [one.at_least(least)]
    ]
    same = float(np.concatenate(kept).mean())
    problem = f"it keeps {same:.1%} of the confident boxes (needed: {LEAST_SAME_BOXES:.0%})"
    return Agreement(same, None if same >= LEAST_SAME_BOXES else problem)
