import math

import numpy as np
import pytest
import torch
from sklearn import metrics

from adaptctl.metrics.accuracy import calibration_error, score
from adaptctl.metrics.calibration import fit_temperature


def test_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    probabilities, labels = random.dirichlet(np.ones(4), 200), random.integers(0, 4, 200)
    scores, predicted = score(probabilities, labels, "abcd"), probabilities.argmax(axis=1)
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    assert scores.confusion == metrics.confusion_matrix(labels, predicted).tolist()
    ours = [(one.precision, one.recall, one.f1, one.images) for one in scores.per_class.values()]
    assert np.allclose(
        np.transpose(ours), metrics.precision_recall_fscore_support(labels, predicted, average=None)
    )


def test_an_absent_class_does_not_lower_balanced_accuracy():
    scores = score(np.eye(3)[[0, 0, 1, 2]], np.array([0, 0, 1, 1]), "abc")
    assert scores.balanced_accuracy == 0.75
    assert scores.per_class["c"].recall is None


def test_calibration_error_by_hand():
    # Two at 0.9, one right: a gap of 0.4. Two at 0.7, both right: 0.3.
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]])
    assert calibration_error(probabilities, np.array([0, 1, 1, 1])) == pytest.approx(0.35)


def test_the_temperature_undoes_a_known_sharpening():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 5)
    labels = torch.distributions.Categorical(logits=logits).sample()
    assert fit_temperature(3 * logits.numpy(), labels.numpy()) == pytest.approx(3, rel=0.05)


def test_a_small_split_without_errors_does_not_give_certainty():
    temperature = fit_temperature(np.array([[1.0, 0.0]] * 8), np.zeros(8, int))
    assert 1 / (1 + math.exp(-1 / temperature)) == pytest.approx(0.9, abs=1e-3)
