"""Figures about a site that need no labels."""

from typing import NamedTuple

import numpy as np

from adaptctl.adaptation.survey import Survey, contrast_basis
from adaptctl.arrays import EPSILON, Floats, Indices, chosen, one_hot, softmax, unit_length
from adaptctl.metrics.calibration import solve_temperature

CUT_ERROR_RATE = 0.2
UNFAMILIAR_ERROR_RATE = 0.8


class EstimateError(NamedTuple):
    mean: float
    worst_tenth: float


# Of `estimate_accuracy`, as benchmarks/sites.py measures it. Measure again after any change here.
ESTIMATE_ERROR = EstimateError(mean=0.07, worst_tenth=0.16)


def measure_shift(site: Survey) -> float | None:
    """The share of the scenes' spread around the source's class means that has a common direction.

    It is 0 at the source whatever the class mix, and nears 1 where the shift dwarfs all else.
    """
    if site.summary is None:
        return None
    members = one_hot(site.source_labels, site.classes)
    offsets = site.features - site.summary.class_means[site.source_labels]
    sizes = members.sum(0)
    spread = members.T @ np.square(offsets).sum(1)
    # Products of two different scenes' offsets: noise cancels in them, and a shift does not.
    common = (np.square(members.T @ offsets).sum(1) - spread) / (sizes - 1).clip(min=1)
    common = common - spread / (site.summary.class_counts + 1)  # the stored means' own sampling error
    paired = sizes > 1
    return float(np.clip(common[paired].sum() / (spread[paired].sum() + EPSILON), 0, 1))


def measure_match(site: Survey) -> float:
    """Whether the source's classes lie at the site as they lay at the source: a cosine, 1 if exactly so.

    Each class's mean is measured from the mean of all, so a shift that moves them together costs nothing.
    Neither the consensus nor a candidate enters it.
    """
    members = one_hot(site.source_labels, site.classes) * (site.familiarity / site.familiarity.max())[:, None]
    sizes = members.sum(0)
    shown = sizes > 0.5
    shares = sizes[shown] / sizes[shown].sum()
    here = (members.T @ site.features)[shown] / sizes[shown, None]
    there = (site.summary.class_means if site.summary else site.class_directions)[shown]
    here, there = (unit_length(means - shares @ means) for means in (here, there))
    return float(shares @ (here * there).sum(1))


def measure_explained(site: Survey) -> float:
    """The share of the scenes' variance that lies along the source's class weights, beyond chance.

    It is 0 where the classes are too many to tell.
    """
    if (basis := contrast_basis(site.class_directions)) is None:
        return 0
    centred, chance = site.features - site.features.mean(0), basis.shape[1] / basis.shape[0]
    along = np.square(centred @ basis).sum() / (np.square(centred).sum() + EPSILON)
    return float((along - chance) / (1 - chance))


def estimate_accuracy(site: Survey, labels: Indices, opinion: Floats) -> float:
    """Agreement with the second opinion, less a part for unfamiliar scenes and for tangled classes."""
    if site.unfamiliar is not None:
        opinion = opinion * (1 - UNFAMILIAR_ERROR_RATE * site.unfamiliar[:, None])
    return agreement(opinion, labels) * (1 - CUT_ERROR_RATE * site.cut(opinion.argmax(1)))


def agreement(opinion: Floats, labels: Indices) -> float:
    return float(chosen(opinion, labels).mean())


def temperature_for(logits: Floats, opinion: Floats, estimate: float) -> float:
    """The temperature at which the mean top score is midway between two guesses at the accuracy.

    The estimate runs low on the sites that go well, and the plain agreement runs high on the others.
    """
    target = (estimate + agreement(opinion, logits.argmax(1))) / 2
    return solve_temperature(lambda t: float(softmax(logits / t).max(1).mean()) - target)
