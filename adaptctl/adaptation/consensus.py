"""The consensus of a site's scenes on their own classes, with no assumption about the class mix.

`auto` learns it, and the verdict takes it as a second opinion.

Two labellings are grown. The cautious one starts from the source's answers and lets similar scenes
correct each other. The even one starts from equal classes, as SHOT does, and so finds classes that
the source misses, but splits large ones. The site chooses: the better one parts fewer neighbours.
"""

import math
from collections.abc import Iterator

import numpy as np

from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import EPSILON, Floats, Indices, Mask, chosen, entropy, lerp, softmax, unit_length

CLUSTER_COMPONENTS = 48
START_SHARPNESS = 8.0
ROUNDS = 12
SHORT_ROUNDS = 5
STEP = 0.6  # full steps make neighbours swap labels for ever

# How many logits each kind of evidence is worth.
SOURCE_WEIGHT = 9.0
NEIGHBOUR_WEIGHT = 4.0
REGRESSION_WEIGHT = 4.0
RARITY_WEIGHT = 0.5

BIAS_REMOVED = 0.5  # the rest may be real likeness between classes
RIDGE = 0.003

EVEN_ROUNDS = 15
EVEN_PRESSURE = 0.9
EVEN_SOURCE_WEIGHT = 3.0
EVEN_CENTROID_WEIGHT = 16.0

SMALLEST_GROUP = 5
MISFILED_SCORE = 0.3  # of the score of the rest of the class
MISFILED_CONTACT = 0.1

# The choice between the two labellings, in shares of edge weight cut.
STRAYING_COST = 1.0
VARIETY_BONUS = 0.04
MIX_CHANGE_COST = 0.1
CUT_NOISE = 0.35


def label_scenes(site: Survey) -> Floats:
    """Class probabilities for each distinct scene."""
    refiner = _Refiner(site)
    scores = site.smoothed_scores()
    cautious = _cautious_labelling(site, refiner, scores)
    even = _even_labelling(site, refiner, scores)
    advantage = _cost(site, cautious.argmax(1)) - _cost(site, even.argmax(1))
    # The further the even labelling moves the class mix, the more evidence it needs.
    advantage -= MIX_CHANGE_COST * float(np.abs(site.familiarity @ (even - cautious)).sum()) / 2
    # A cut is a mean over scenes, so its noise falls with their root.
    return lerp(cautious, even, (1 + math.tanh(advantage * site.scenes**0.5 / CUT_NOISE / 2)) / 2)


def _cost(site: Survey, labels: Indices) -> float:
    straying = 1 - chosen(site.scores, labels).mean()
    # Merging classes never cuts an edge, so the cut alone would favour collapse.
    variety = entropy(np.bincount(labels) / site.scenes)
    return site.cut(labels) + float(STRAYING_COST * straying**2 - VARIETY_BONUS * variety)


def _cautious_labelling(site: Survey, refiner: _Refiner, scores: Floats) -> Floats:
    labelling = refiner.refine(softmax(START_SHARPNESS * scores), SOURCE_WEIGHT * scores, ROUNDS)
    moves = list(_misfiled_groups(site, labelling, scores))
    if not moves:
        return labelling
    scores = scores.copy()
    for group, old, new in moves:
        lead = max(0.0, float((scores[group, old] - scores[group, new]).mean()))
        scores[group, old] -= lead
        scores[group, new] += lead
        labelling[group] = np.arange(site.classes) == new
    return refiner.refine(labelling, SOURCE_WEIGHT * scores, SHORT_ROUNDS)


def _misfiled_groups(site: Survey, labelling: Floats, scores: Floats) -> Iterator[tuple[Indices, int, int]]:
    """Groups that stand apart from their class and barely score for it, with their old and new class.

    A class that the source misses altogether ends up as such a group inside another.
    """
    labels = labelling.argmax(1)
    sizes = np.bincount(labels, minlength=site.classes)
    scores = scores - _site_bias(scores, labelling)
    places = unit_length(site.components[:, :CLUSTER_COMPONENTS])
    for old in (sizes >= 2 * SMALLEST_GROUP).nonzero()[0].tolist():
        members = (labels == old).nonzero()[0]
        is_weak = _weaker_half(places[members], scores[members, old])
        weak, strong = members[is_weak], members[~is_weak]
        if min(len(weak), len(strong)) < SMALLEST_GROUP:
            continue
        weak_scores = scores[weak].mean(0)
        if weak_scores[old] > MISFILED_SCORE * scores[strong, old].mean():
            continue
        vacant_scores = np.where(sizes > len(weak), -np.inf, weak_scores)
        if vacant_scores.max() > 0 and site.contact(weak, strong) < MISFILED_CONTACT:
            yield weak, old, int(vacant_scores.argmax())


def _weaker_half(places: Floats, scores: Floats) -> Mask:
    """Two-means, started from the low and the high scores."""
    weak = scores < scores.mean()
    for _ in range(8):
        if weak.all() or not weak.any():
            break
        centres = np.stack([places[weak].mean(0), places[~weak].mean(0)])
        weak = np.linalg.norm(places[:, None] - centres, axis=2).argmin(1) == 0
    return weak


class _Refiner:
    """Relabels each scene from the others' labels. With its own, errors would confirm themselves."""

    def __init__(self, site: Survey) -> None:
        self.graph = site.graph
        self.attachment = site.attachment[:, None]
        # Other scenes say little about a lone one, or on a site with a scene or two a class.
        self.trust = self.attachment * site.scenes / (site.scenes + site.classes)
        self.components = site.components
        penalty = (RIDGE * site.scenes + 1) * np.eye(site.components.shape[1], dtype=np.float32)
        self.solver = np.linalg.solve(site.components.T @ site.components + penalty, site.components.T)
        self.leverage = (site.components * self.solver.T).sum(1, keepdims=True)

    def refine(self, labelling: Floats, source_logits: Floats, rounds: int) -> Floats:
        for _ in range(rounds):
            evidence = NEIGHBOUR_WEIGHT * (self.graph @ labelling) + REGRESSION_WEIGHT * self._regression(
                labelling
            )
            # An outlier of a large class is more often a rare class's only member than it seems.
            rarity = -RARITY_WEIGHT * (1 - self.attachment) * np.log1p(labelling.sum(0))
            bias = _site_bias(source_logits, labelling)
            logits = source_logits - BIAS_REMOVED * bias + self.trust * evidence + rarity
            labelling = lerp(labelling, softmax(logits), STEP)
        return labelling

    def _regression(self, labelling: Floats) -> Floats:
        shares = labelling.mean(0)
        centred = labelling - shares
        fitted = self.components @ (self.solver @ centred)
        return shares + (fitted - self.leverage * centred) / (1 - self.leverage)


def _site_bias(logits: Floats, labelling: Floats) -> Floats:
    """How high each class scores on the scenes of other classes."""
    # Each class gets an equal say, so that the class mix does not pass for bias.
    say = (labelling / (labelling.sum(0) + 2)).sum(1, keepdims=True)
    outside = say * (1 - labelling)
    bias = (outside * logits).sum(0) / (outside.sum(0) + EPSILON)
    outsiders = (1 - labelling).sum(0)
    return (bias - bias.mean()) * outsiders / (outsiders + 5)


def _even_labelling(site: Survey, refiner: _Refiner, scores: Floats) -> Floats:
    """Soft k-means under SHOT's assumption of equal classes, then released so that split classes may heal."""
    places = unit_length(site.components[:, :CLUSTER_COMPONENTS])
    spread = scores.std(0) + EPSILON
    centred = scores - scores.mean(0)
    levelled = centred * spread.mean() / spread
    # Foreign images must not fill a class's share, or they would drive its real members out.
    counted = site.familiarity
    labelling = _even_softmax(START_SHARPNESS * levelled, counted)
    for _ in range(EVEN_ROUNDS):
        closeness = places @ unit_length(labelling.T @ places).T
        labelling = _even_softmax(
            EVEN_SOURCE_WEIGHT * levelled
            + EVEN_CENTROID_WEIGHT * closeness
            + NEIGHBOUR_WEIGHT * (site.graph @ labelling),
            counted,
        )
    return refiner.refine(labelling, EVEN_SOURCE_WEIGHT * centred, SHORT_ROUNDS)


def _even_softmax(logits: Floats, weights: Floats) -> Floats:
    """Unbalanced optimal transport towards equal class shares, by Sinkhorn's iteration."""
    offsets = np.zeros(logits.shape[1], np.float32)
    for _ in range(8):
        shares = weights @ softmax(logits + offsets)
        offsets = EVEN_PRESSURE * (offsets - np.log(shares * len(shares) + 1e-6))
    return softmax(logits + offsets)
