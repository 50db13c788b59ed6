"""`auto`: what a model is taught at a site. That is the consensus, and the classes that the site lacks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from adaptctl.adaptation.fitting import Fitting
from adaptctl.adaptation.neck import fit_neck
from adaptctl.adaptation.settings import AdaptSettings
from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import Floats, Indices, one_hot, unit_length
from adaptctl.artifacts.weights import Weights
from adaptctl.encoders.image_sets import ImageSet

REHEARSAL_WEIGHT = 2.0
WELL_SHOWN = 0.3  # of the mean class size; real scenes teach better than made-up ones
CLASS_MEAN_SHARE = 0.45  # a site's images show less of their class's mean than the source's do

Examples = Callable[[int, np.random.Generator], tuple[Floats, Indices]]
"""It draws so many of the trunk's features with their labels, of all classes alike."""


class SourceFeatures(NamedTuple):
    features: Floats
    """Through the source model's trunk."""
    labels: Indices
    """From a pack that has none, the model's own answers."""
    images: ImageSet | None = None
    """None where only a pack travelled."""


def consensus_targets(survey: Survey, consensus: Floats, images: int) -> Floats:
    """[images, classes]: each row is probabilities times the weight of its image."""
    weights = 1 / np.bincount(survey.scene_of_row)[survey.scene_of_row]  # a burst counts once
    targets = np.zeros(
        (images, survey.classes), np.float32
    )  # images beyond the survey's sample weigh nothing
    targets[survey.rows] = consensus[survey.scene_of_row] * (weights * images / weights.sum())[:, None]
    return targets


class Rehearsal:
    """Keeps the classes that the site has not shown yet, which would otherwise fade."""

    def __init__(self, consensus: Floats, examples: Sequence[Examples]) -> None:
        shown = consensus.sum(axis=0)
        self._need = REHEARSAL_WEIGHT * np.exp(-shown / shown.mean() / WELL_SHOWN)
        self._examples = examples

    def __call__(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        features, labels = map(
            np.concatenate, zip(*(draw(count, random) for draw in self._examples), strict=True)
        )
        return features, one_hot(labels, len(self._need)) * self._need[labels, None]


def auto(
    source: Weights,
    features: Floats,
    survey: Survey,
    consensus: Floats,
    given: SourceFeatures | None,
    settings: AdaptSettings,
    fitting: Fitting,
) -> Weights:
    """With a frozen trunk. A trunk that learns gets the same targets, in `methods/source_free/distil.py`."""
    examples: list[Examples] = []
    if source.architecture.neck != "bottleneck":  # whose BatchNorm would learn the examples' statistics
        if survey.summary:
            length = float(np.linalg.norm(features, axis=1).mean())
            examples.append(_made_up(survey, survey.summary.class_means, consensus, length))
        if given:
            examples.append(_from_source(given))
    targets = consensus_targets(survey, consensus, len(features))
    rehearsal = Rehearsal(consensus, examples) if examples else None
    return fit_neck(source, features, targets, rehearsal, settings, fitting)


def _made_up(survey: Survey, class_means: Floats, consensus: Floats, length: float) -> Examples:
    """A site scene, with its class's mean swapped for another's."""
    class_parts = CLASS_MEAN_SHARE * class_means
    backgrounds = survey.features - consensus @ class_parts

    def draw(count: int, random: np.random.Generator) -> tuple[Floats, Indices]:
        labels = random.integers(len(class_parts), size=count)
        scenes = random.integers(len(backgrounds), size=count)
        return length * unit_length(class_parts[labels] + backgrounds[scenes]), labels

    return draw


def _from_source(source: SourceFeatures) -> Examples:
    chances = 1 / np.bincount(source.labels)[source.labels]
    chances /= chances.sum()

    def draw(count: int, random: np.random.Generator) -> tuple[Floats, Indices]:
        drawn = random.choice(len(chances), count, p=chances)
        return source.features[drawn], source.labels[drawn]

    return draw
