"""The graph that links each scene to the ones most like it."""

import warnings

import torch
from torch import Tensor

from adaptctl.evaluation.scenes import BLOCK_ROWS, EPSILON

COMPONENTS = 128
NEIGHBOURS = 15
SCENES_PER_NEIGHBOUR = 30  # on a small site, that many neighbours would reach into other classes
ONE_WAY_EDGE_WEIGHT = 0.6
SELF_WEIGHT = 0.1  # of the mean degree; lets a scene with only distant neighbours stand alone


def principal_components(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    if len(centred) < centred.shape[1]:  # decompose the smaller of the two products
        variances, directions = torch.linalg.eigh((centred @ centred.T).double())
        components = (directions * variances.clamp(min=0).sqrt()).float()
    else:
        components = centred @ torch.linalg.eigh((centred.T @ centred).double())[1][:, -COMPONENTS:].float()
    components = components.flip(1)[:, :COMPONENTS]
    return components / (components.square().sum(1).mean().sqrt() + EPSILON)


def neighbour_graph(places: Tensor) -> tuple[Tensor, Tensor]:
    """The graph, and each scene's attachment to it."""
    count = len(places)
    wanted = min(NEIGHBOURS, max(2, count // SCENES_PER_NEIGHBOUR), count - 1)
    found = []
    for block in torch.arange(count).split(BLOCK_ROWS):
        similarity = places[block] @ places.T
        similarity[torch.arange(len(block)), block] = -torch.inf
        found.append(similarity.topk(wanted, dim=1))
    neighbours = torch.cat([nearest.indices for nearest in found])
    weights = torch.cat([nearest.values for nearest in found]).clamp(min=0) ** 3
    closeness = weights.sum(1)
    attachment = (closeness * closeness / ((weights * closeness[neighbours]).sum(1) + EPSILON)).clamp(max=1)
    scenes = torch.arange(count)[:, None].expand_as(neighbours)
    mutual = (neighbours[neighbours] == scenes[:, :, None]).any(2)
    # A mutual edge is listed from both ends, so each listing carries half of it.
    weights = (weights * torch.where(mutual, 0.5, ONE_WAY_EDGE_WEIGHT / 2)).flatten().repeat(2)
    edges = torch.stack([scenes.flatten(), neighbours.flatten()])
    edges = torch.cat([edges, edges.flip(0)], dim=1)
    degrees = torch.zeros(count).index_add_(0, edges[0], weights)
    weights = weights / (degrees + SELF_WEIGHT * degrees.mean() + EPSILON)[edges[0]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")  # torch calls the CSR layout beta
        graph = torch.sparse_coo_tensor(edges, weights, (count, count), check_invariants=False)
        return graph.coalesce().to_sparse_csr(), attachment
