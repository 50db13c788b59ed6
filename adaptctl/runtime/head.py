"""A classifier's head in numpy. Every neck is affine, up to unit length, so the head is one matrix."""

import math
from typing import NamedTuple

import numpy as np

from adaptctl.arrays import Floats, entropy, softmax, unit_length
from adaptctl.artifacts.description import Scoring
from adaptctl.artifacts.weights import Arrays, Weights

NORM_EPSILON = 1e-5
"""BatchNorm's, as in torch."""
UNKNOWN_SHARPNESS = 20.0


def hypothesis_matrix(tensors: Arrays) -> Floats:
    """[classes, neck width]. SHOT's has weight normalisation."""
    weight = tensors["hypothesis.weight"]
    return tensors["hypothesis.gain"] * unit_length(weight) if "hypothesis.gain" in tensors else weight


def relative_entropy(logits: Floats) -> Floats:
    """From 0 (certain) to 1 (no idea)."""
    return entropy(softmax(logits)) / math.log(logits.shape[1])


class Head(NamedTuple):
    directions: Floats
    """[classes, width]: which way each logit grows."""
    offsets: Floats
    takes_unit_length: bool

    @classmethod
    def of(cls, weights: Weights) -> Head:
        tensors, neck = weights.tensors, weights.architecture.neck
        if neck == "bottleneck":
            scale = tensors["neck.1.weight"] / np.sqrt(tensors["neck.1.running_var"] + NORM_EPSILON)
            matrix = scale[:, None] * tensors["neck.0.weight"]
            shift = scale * (tensors["neck.0.bias"] - tensors["neck.1.running_mean"]) + tensors["neck.1.bias"]
        else:
            matrix, shift = tensors["neck.weight"], tensors["neck.bias"]
        last = hypothesis_matrix(tensors)
        return cls(last @ matrix, last @ shift + tensors["hypothesis.bias"], neck == "linear")

    def logits(self, features: Floats) -> Floats:
        return (
            unit_length(features) if self.takes_unit_length else features
        ) @ self.directions.T + self.offsets

    def probabilities(self, features: Floats, scoring: Scoring) -> Floats:
        """With `unknown_entropy` there is one more class, which wins where the entropy is above it."""
        logits = self.logits(features)
        scaled = logits / scoring.temperature
        if scoring.unknown_entropy is not None:
            lead = UNKNOWN_SHARPNESS * (relative_entropy(logits) - scoring.unknown_entropy)
            scaled = np.column_stack([scaled, scaled.max(axis=1) + lead])
        return softmax(scaled)
