"""What `auto` and the verdict both know about a site: its distinct scenes and their neighbours."""

from dataclasses import dataclass

import numpy as np

from adaptctl.adaptation.neighbours import Graph, neighbour_graph, principal_components
from adaptctl.adaptation.scenes import group_scenes
from adaptctl.arrays import EPSILON, Floats, Indices, Mask, group_means, lerp, unit_length
from adaptctl.artifacts.source_summary import SourceSummary

SMOOTHING = 0.4
FAMILIAR_ENERGY = 1.3  # times that of a random direction
UNFAMILIAR_VOTE = 0.7
SAMPLE_CAP = 20_000  # the neighbour search is quadratic, and more images add little evidence
WHITENING_FLOOR = 0.01  # of the total variance; weaker directions are noise and are not amplified
SCORE_WEIGHT_IN_GRAPH = 0.4


@dataclass(frozen=True)
class Survey:
    """A site, one row a distinct scene."""

    rows: Indices  # the sampled images, as indices into the site
    scene_of_row: Indices
    features: Floats  # unit length
    components: Floats  # principal components, strongest first, with a total variance of 1
    source_labels: Indices
    scores: Floats  # the source's logits and its class means' scores, standardised
    graph: Graph  # a row sums to less than 1, and to much less for an isolated scene
    attachment: Floats  # 0 to 1: a scene's closeness to its neighbours, against theirs to their own
    unfamiliar: Mask | None  # which scenes are unlike anything in the source, where that can be told
    summary: SourceSummary | None
    class_directions: Floats  # [classes, width]: which way each of the source's logits grows

    @property
    def scenes(self) -> int:
        return len(self.features)

    @property
    def classes(self) -> int:
        return self.scores.shape[1]

    @property
    def familiarity(self) -> Floats:
        """Weights for the scenes that sum to 1, and are nearly 0 for unfamiliar ones."""
        weights = np.ones(self.scenes) if self.unfamiliar is None else 1.001 - self.unfamiliar
        return (weights / weights.sum()).astype(np.float32)

    def by_scene(self, per_image: Floats) -> Floats:
        """Average a matrix with a row for every image of the site over each scene."""
        return group_means(per_image[self.rows], self.scene_of_row)

    def smoothed_scores(self) -> Floats:
        smoothed = self.scores
        for _ in range(6):
            smoothed = lerp(self.scores, self.graph @ smoothed, SMOOTHING)
        return standardise(smoothed)

    def contact(self, first: Indices, second: Indices) -> float:
        """The share of the smaller group's edge weight that leads to the other. Groups are scene indices."""
        small, large = sorted((first, second), key=len)
        ends = np.zeros((self.scenes, 2), np.float32)
        ends[large, 0] = 1
        ends[:, 1] = 1
        to_large, to_all = (self.graph @ ends)[small].sum(0)
        return float(to_large / (to_all + EPSILON))

    def cut(self, labels: Indices) -> float:
        """The share of edge weight that joins scenes with different labels."""
        between, total = self.graph.weight_between(labels)
        return between / (total + EPSILON)


def survey_site(
    features: Floats,
    source_logits: Floats,
    class_directions: Floats,
    summary: SourceSummary | None = None,
    seed: int = 0,
) -> Survey:
    """`features` are the trunk's. Neither their scale nor that of the logits matters.

    `class_directions`, [classes, width], says which way each of the source's logits grows.
    """
    rows: Indices = np.arange(len(features))
    if len(rows) > SAMPLE_CAP:
        rows = np.random.default_rng(seed).permutation(len(rows))[:SAMPLE_CAP]
    images = unit_length(features[rows])
    scene_of_row = group_scenes(images)
    scenes = unit_length(group_means(images, scene_of_row))
    scores = standardise(group_means(source_logits[rows], scene_of_row))
    source_labels = scores.argmax(1)
    if summary is not None:
        scores = standardise(scores + standardise(summary.class_scores(scenes)))
    components = principal_components(scenes)
    whitened = components / np.sqrt(np.square(components).mean(0) + WHITENING_FLOOR)
    places = np.hstack([unit_length(whitened), SCORE_WEIGHT_IN_GRAPH * unit_length(scores)])
    graph, attachment = neighbour_graph(unit_length(places))
    unfamiliar = _unfamiliar(scenes, graph, class_directions)
    return Survey(
        rows,
        scene_of_row,
        scenes,
        components,
        source_labels,
        scores,
        graph,
        attachment,
        unfamiliar,
        summary,
        class_directions,
    )


def contrast_basis(class_directions: Floats) -> Floats | None:
    """[width, classes - 1]: orthonormal, and spanning all that tells the source's classes apart."""
    classes, width = class_directions.shape
    if classes > width / 4:  # then everything lies along them
        return None
    return np.linalg.qr((class_directions[1:] - class_directions.mean(0)).T).Q


def _unfamiliar(scenes: Floats, graph: Graph, class_directions: Floats) -> Mask | None:
    """Scenes that, like their neighbours, lie hardly more along the class directions than chance gives."""
    if (basis := contrast_basis(class_directions)) is None:
        return None
    width, contrasts = basis.shape
    energy = np.linalg.norm(scenes @ basis, axis=1, keepdims=True)
    votes: Floats = (energy < FAMILIAR_ENERGY * (contrasts / width) ** 0.5).astype(np.float32)
    degrees = graph @ np.ones_like(votes) + EPSILON
    for _ in range(3):
        votes = (votes + graph @ votes / degrees) / 2
    return votes.squeeze(1) >= UNFAMILIAR_VOTE


def standardise(scores: Floats) -> Floats:
    """Centre each row, and scale so that the winning class scores 1 on average."""
    centred = scores - scores.mean(1, keepdims=True)
    return centred / (centred.max(1).mean() + EPSILON)
