"""A flat map of a few hundred feature vectors."""

import numpy as np

from adaptctl.adaptation.neighbours import neighbour_graph, principal_components
from adaptctl.arrays import EPSILON, Floats, lerp, unit_length
from adaptctl.hardware import threads_for

ROUNDS = 20
OWN_SHARE = 0.03
"""Of a point's place in each round. The rest is its neighbours' mean."""


def flat_map(features: Floats) -> Floats:
    """[n, width] -> [n, 2] in 0..1: the two principal components, once neighbours have drawn together.

    A library's t-SNE would need scipy, which a slim install has no room for, and double a warm `adapt`.
    """
    with threads_for(len(features)):
        own = places = unit_length(principal_components(unit_length(features)))
        graph, _ = neighbour_graph(own)
        degrees = graph @ np.ones((len(own), 1), np.float32) + EPSILON
        for _ in range(ROUNDS):
            places = lerp(graph @ places / degrees, own, OWN_SHARE)
        points = principal_components(places)[:, :2]
    points = points - points.min(axis=0)
    return points / points.max(axis=0).clip(min=EPSILON)
