"""The consensus of a site's scenes on their own classes, with no assumption about the class mix.

`auto` learns it, and the verdict takes it as a second opinion.

Two labellings are grown. The cautious one starts from the source's answers and lets similar scenes
correct each other. The even one starts from equal classes, as SHOT does, and so finds classes that
the source misses, but splits large ones. The site chooses: the better one parts fewer neighbours.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from adaptctl.evaluation.scenes import EPSILON
from adaptctl.evaluation.survey import Survey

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


@torch.no_grad()
def label_scenes(site: Survey) -> Tensor:
    """Class probabilities for each distinct scene."""
    refiner = _Refiner(site)
    scores = site.smoothed_scores()
    cautious = _cautious_labelling(site, refiner, scores)
    even = _even_labelling(site, refiner, scores)
    advantage = _cost(site, cautious.argmax(1)) - _cost(site, even.argmax(1))
    # The further the even labelling moves the class mix, the more evidence it needs.
    advantage -= MIX_CHANGE_COST * float((site.familiarity @ (even - cautious)).abs().sum()) / 2
    # A cut is a mean over scenes, so its noise falls with their root.
    return cautious.lerp(even, torch.sigmoid(torch.tensor(advantage * site.scenes**0.5 / CUT_NOISE)))


def _cost(site: Survey, labels: Tensor) -> float:
    straying = 1 - site.scores.gather(1, labels[:, None]).mean()
    # Merging classes never cuts an edge, so the cut alone would favour collapse.
    variety = torch.special.entr(labels.bincount() / site.scenes).sum()
    return site.cut(labels) + float(STRAYING_COST * straying.square() - VARIETY_BONUS * variety)


def _cautious_labelling(site: Survey, refiner: "_Refiner", scores: Tensor) -> Tensor:
    labelling = refiner.refine((START_SHARPNESS * scores).softmax(1), SOURCE_WEIGHT * scores, ROUNDS)
    moves = list(_misfiled_groups(site, labelling, scores))
    if not moves:
        return labelling
    scores = scores.clone()
    for group, old, new in moves:
        lead = (scores[group, old] - scores[group, new]).mean().clamp(min=0)
        scores[group, old] -= lead
        scores[group, new] += lead
        labelling[group] = torch.eye(site.classes)[new]
    return refiner.refine(labelling, SOURCE_WEIGHT * scores, SHORT_ROUNDS)


def _misfiled_groups(site: Survey, labelling: Tensor, scores: Tensor) -> Iterator[tuple[Tensor, int, int]]:
    """Groups that stand apart from their class and barely score for it, with their old and new class.

    A class that the source misses altogether ends up as such a group inside another.
    """
    labels = labelling.argmax(1)
    sizes = labels.bincount(minlength=site.classes)
    scores = scores - _site_bias(scores, labelling)
    places = normalize(site.components[:, :CLUSTER_COMPONENTS], dim=1)
    for old in (sizes >= 2 * SMALLEST_GROUP).nonzero().flatten().tolist():
        members = (labels == old).nonzero().flatten()
        is_weak = _weaker_half(places[members], scores[members, old])
        weak, strong = members[is_weak], members[~is_weak]
        if min(len(weak), len(strong)) < SMALLEST_GROUP:
            continue
        weak_scores = scores[weak].mean(0)
        if weak_scores[old] > MISFILED_SCORE * scores[strong, old].mean():
            continue
        vacant_scores = weak_scores.masked_fill(sizes > len(weak), -torch.inf)
        if vacant_scores.max() > 0 and site.contact(weak, strong) < MISFILED_CONTACT:
            yield weak, old, int(vacant_scores.argmax())


def _weaker_half(places: Tensor, scores: Tensor) -> Tensor:
    """Two-means, started from the low and the high scores."""
    weak = scores < scores.mean()
    for _ in range(8):
        if weak.all() or not weak.any():
            break
        centres = torch.stack([places[weak].mean(0), places[~weak].mean(0)])
        weak = torch.cdist(places, centres).argmin(1) == 0
    return weak


class _Refiner:
    """Relabels each scene from the others' labels. With its own, errors would confirm themselves."""

    def __init__(self, site: Survey) -> None:
        self.graph = site.graph
        self.attachment = site.attachment[:, None]
        # Other scenes say little about a lone one, or on a site with a scene or two a class.
        self.trust = self.attachment * site.scenes / (site.scenes + site.classes)
        self.components = site.components
        penalty = (RIDGE * site.scenes + 1) * torch.eye(site.components.shape[1])
        self.solver = torch.linalg.solve(site.components.T @ site.components + penalty, site.components.T)
        self.leverage = (site.components * self.solver.T).sum(1, keepdim=True)

    def refine(self, labelling: Tensor, source_logits: Tensor, rounds: int) -> Tensor:
        for _ in range(rounds):
            evidence = NEIGHBOUR_WEIGHT * (self.graph @ labelling) + REGRESSION_WEIGHT * self._regression(
                labelling
            )
            # An outlier of a large class is more often a rare class's only member than it seems.
            rarity = -RARITY_WEIGHT * (1 - self.attachment) * labelling.sum(0).log1p()
            bias = _site_bias(source_logits, labelling)
            logits = source_logits - BIAS_REMOVED * bias + self.trust * evidence + rarity
            labelling = labelling.lerp(logits.softmax(1), STEP)
        return labelling

    def _regression(self, labelling: Tensor) -> Tensor:
        shares = labelling.mean(0)
        centred = labelling - shares
        fitted = self.components @ (self.solver @ centred)
        return shares + (fitted - self.leverage * centred) / (1 - self.leverage)


def _site_bias(logits: Tensor, labelling: Tensor) -> Tensor:
    """How high each class scores on the scenes of other classes."""
    # Each class gets an equal say, so that the class mix does not pass for bias.
    say = (labelling / (labelling.sum(0) + 2)).sum(1, keepdim=True)
    outside = say * (1 - labelling)
    bias = (outside * logits).sum(0) / (outside.sum(0) + EPSILON)
    outsiders = (1 - labelling).sum(0)
    return (bias - bias.mean()) * outsiders / (outsiders + 5)


def _even_labelling(site: Survey, refiner: _Refiner, scores: Tensor) -> Tensor:
    """Soft k-means under SHOT's assumption of equal classes, then released so that split classes may heal."""
    places = normalize(site.components[:, :CLUSTER_COMPONENTS], dim=1)
    spread = scores.std(0, correction=0) + EPSILON
    centred = scores - scores.mean(0)
    levelled = centred * spread.mean() / spread
    # Foreign images must not fill a class's share, or they would drive its real members out.
    counted = site.familiarity
    labelling = _even_softmax(START_SHARPNESS * levelled, counted)
    for _ in range(EVEN_ROUNDS):
        closeness = places @ normalize(labelling.T @ places, dim=1).T
        labelling = _even_softmax(
            EVEN_SOURCE_WEIGHT * levelled
            + EVEN_CENTROID_WEIGHT * closeness
            + NEIGHBOUR_WEIGHT * (site.graph @ labelling),
            counted,
        )
    return refiner.refine(labelling, EVEN_SOURCE_WEIGHT * centred, SHORT_ROUNDS)


def _even_softmax(logits: Tensor, weights: Tensor) -> Tensor:
    """Unbalanced optimal transport towards equal class shares, by Sinkhorn's iteration."""
    offsets = torch.zeros(logits.shape[1])
    for _ in range(8):
        shares = weights @ (logits + offsets).softmax(1)
        offsets = EVEN_PRESSURE * (offsets - (shares * len(shares) + 1e-6).log())
    return (logits + offsets).softmax(1)
