"""Scenes and their graph, against plain arithmetic."""

import numpy as np
import pytest
from made_up import EQUAL, MEANS, SUMMARY, draw, source_logits

from adaptctl.adaptation.consensus import RIDGE, _Refiner
from adaptctl.adaptation.neighbours import Graph, neighbour_graph
from adaptctl.adaptation.scenes import _group_near_duplicates, group_scenes
from adaptctl.adaptation.survey import survey_site
from adaptctl.arrays import one_hot


def test_the_graph_multiplies_as_its_matrix_does():
    random = np.random.default_rng(0)
    starts, ends, weights = random.integers(9, size=60), random.integers(9, size=60), random.random(60)
    matrix, rows = np.zeros((10, 10)), random.random((10, 3), np.float32)
    np.add.at(matrix, (starts, ends), weights)
    graph, labels = Graph(starts, ends, weights), np.arange(10) % 2
    np.testing.assert_allclose(graph @ rows, matrix @ rows, rtol=1e-5)
    assert graph.weight_between(labels) == pytest.approx(
        (matrix[labels[:, None] != labels].sum(), matrix.sum())
    )


def test_no_scene_is_its_own_neighbour_in_any_block():
    places = draw(EQUAL)[0]
    matrix = neighbour_graph(places)[0] @ np.eye(len(places), dtype=np.float32)
    assert not matrix.diagonal().any()
    assert (
        matrix[np.arange(len(places)), (places @ places.T - 2 * np.eye(len(places))).argmax(axis=1)] > 0
    ).all()


def test_a_slowly_changing_view_is_cut_into_scenes_around_their_leaders():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False) + np.random.default_rng(0).normal(0, 0.005, 200)
    frames = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    scenes = group_scenes(frames)
    assert 6 <= scenes.max() + 1 <= 12
    assert min((own @ own.T).min() for own in (frames[scenes == one] for one in set(scenes))) > 0.3


def test_a_frame_between_two_bursts_stays_with_the_larger():
    angles = np.array([0] * 6 + [0.4] + [0.8] * 3 + [-0.3] * 4)
    frames = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    scenes = _group_near_duplicates(np.vstack([frames, -frames]))[: len(frames)]
    assert set(scenes[:7]) == {scenes[0]} != set(scenes[7:10])


def test_the_regression_predicts_each_scene_without_its_own_label():
    features, labels = draw([8] * 6)
    survey, labelling = survey_site(features, source_logits(features), MEANS, SUMMARY), one_hot(labels, 6)
    rest, centred = survey.components[1:], labelling - labelling.mean(axis=0)
    penalty = (RIDGE * survey.scenes + 1) * np.eye(rest.shape[1])
    expected = survey.components[0] @ np.linalg.solve(rest.T @ rest + penalty, rest.T @ centred[1:])
    np.testing.assert_allclose(_Refiner(survey)._regression(labelling)[0], expected + 1 / 6, atol=1e-4)
