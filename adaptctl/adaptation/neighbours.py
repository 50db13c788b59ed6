"""The graph that links each scene to the ones most like it."""

import numpy as np

from adaptctl.adaptation.scenes import similarities
from adaptctl.arrays import EPSILON, Floats, Indices

COMPONENTS = 128
NEIGHBOURS = 15
SCENES_PER_NEIGHBOUR = 30  # on a small site, that many neighbours would reach into other classes
ONE_WAY_EDGE_WEIGHT = 0.6
SELF_WEIGHT = 0.1  # of the mean degree; lets a scene with only distant neighbours stand alone


class Graph:
    """A sparse square matrix. scipy has one, but is half the size of a whole slim install."""

    def __init__(self, starts: Indices, ends: Indices, weights: Floats) -> None:
        # A layer has at most one edge of each scene, so that its product is one vectorised step.
        by_start, degrees = starts.argsort(kind="stable"), np.bincount(starts)
        ranks = np.arange(len(starts)) - np.repeat(degrees.cumsum() - degrees, degrees)
        layers = np.split(by_start[ranks.argsort(kind="stable")], np.bincount(ranks).cumsum()[:-1])
        self._layers = [(starts[one], ends[one], weights[one, None].astype(np.float32)) for one in layers]

    def __matmul__(self, rows: Floats) -> Floats:
        total = np.zeros_like(rows)
        for starts, ends, weights in self._layers:
            total[starts] += weights * rows[ends]
        return total

    def weight_between(self, labels: Indices) -> tuple[float, float]:
        """Of the edges that join different labels, and of all."""
        cut = sum(weights[labels[starts] != labels[ends]].sum() for starts, ends, weights in self._layers)
        return float(cut), float(sum(weights.sum() for _, _, weights in self._layers))


def principal_components(features: Floats) -> Floats:
    centred = features - features.mean(0)
    if len(centred) < centred.shape[1]:  # decompose the smaller of the two products
        variances, directions = np.linalg.eigh((centred @ centred.T).astype(float))
        components = (directions * np.sqrt(variances.clip(min=0))).astype(np.float32)
    else:
        directions = np.linalg.eigh((centred.T @ centred).astype(float))[1]
        components = centred @ directions[:, -COMPONENTS:].astype(np.float32)
    components = components[:, ::-1][:, :COMPONENTS]
    return components / (np.sqrt(np.square(components).sum(1).mean()) + EPSILON)


def neighbour_graph(places: Floats) -> tuple[Graph, Floats]:
    """The graph, and each scene's attachment to it."""
    count = len(places)
    wanted = min(NEIGHBOURS, max(2, count // SCENES_PER_NEIGHBOUR), count - 1)
    neighbours, weights = np.empty((count, wanted), int), np.empty((count, wanted), np.float32)
    for block, similarity in similarities(places):
        neighbours[block] = similarity.argpartition(-wanted, axis=1)[:, count - wanted :]
        weights[block] = np.take_along_axis(similarity, neighbours[block], axis=1).clip(min=0) ** 3
    closeness = weights.sum(1)
    attachment = (closeness * closeness / ((weights * closeness[neighbours]).sum(1) + EPSILON)).clip(max=1)
    scenes = np.arange(count)
    mutual = (neighbours[neighbours] == scenes[:, None, None]).any(2)
    # A mutual edge is listed from both ends, so each listing carries half of it.
    both_ways = np.tile((weights * np.where(mutual, 0.5, ONE_WAY_EDGE_WEIGHT / 2)).ravel(), 2)
    edges = np.stack([scenes.repeat(wanted), neighbours.ravel()])
    starts, ends = np.hstack([edges, edges[::-1]])
    degrees = np.bincount(starts, both_ways, minlength=count)
    shares = both_ways / (degrees + SELF_WEIGHT * degrees.mean() + EPSILON)[starts]
    return Graph(starts, ends, shares), attachment
