"""`auto` on made-up features, where the truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from made_up import (
    DOMINANT,
    EQUAL,
    MEANS,
    SUMMARY,
    accuracy,
    adapted,
    draw,
    source_logits,
    source_weights,
)

from adaptctl.adaptation import survey as survey_module
from adaptctl.adaptation.auto import SourceFeatures, auto, consensus_targets
from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.survey import survey_site


@pytest.mark.parametrize("summary", [SUMMARY, None], ids=["summary", "imported"])
@pytest.mark.parametrize(
    "counts", [EQUAL, DOMINANT, [0, 100, 100, 0, 0, 0]], ids=["equal", "dominant", "partial"]
)
def test_auto_gains_on_new_images_whatever_the_class_mix(counts, summary, tmp_path):
    model, verdict = adapted("auto", draw(counts)[0], tmp_path, summary)
    later = draw(counts, seed=1)
    assert accuracy(model, *later) > accuracy(source_logits, *later) + 0.04
    assert verdict.decision == "accept"


def test_auto_keeps_classes_that_the_site_has_not_shown_yet(tmp_path):
    model, _ = adapted("auto", draw([0, 150, 150, 0, 0, 0])[0], tmp_path)
    newcomers = draw([50, 0, 0, 50, 50, 50], seed=1)
    assert accuracy(model, *newcomers) >= accuracy(source_logits, *newcomers)


def test_foreign_images_are_told_from_shifted_ones():
    features, _ = draw(EQUAL)
    site = np.vstack([features, np.roll(draw([90], drift=0, seed=2)[0], 20, axis=1)])
    unfamiliar = survey_site(site, source_logits(site), MEANS, SUMMARY).unfamiliar
    assert not unfamiliar[:360].any()
    assert unfamiliar[360:].mean() > 0.4


def test_a_site_above_the_surveys_cap_is_sampled(monkeypatch, tmp_path):
    monkeypatch.setattr(survey_module, "SAMPLE_CAP", 150)
    site = draw(EQUAL)
    for method in ("auto", "aad"):
        model, verdict = adapted(method, site[0], tmp_path)
        assert verdict.evidence.scenes == 150
        assert accuracy(model, *site) > accuracy(source_logits, *site)


def test_a_burst_weighs_as_much_as_a_single_image():
    survey = SimpleNamespace(scene_of_row=np.array([0, 0, 0, 1]), rows=np.array([0, 1, 2, 4]), classes=2)
    targets = consensus_targets(survey, np.array([[1, 0], [0.2, 0.8]]), images=6)
    np.testing.assert_allclose(targets, [[1, 0], [1, 0], [1, 0], [0, 0], [0.6, 2.4], [0, 0]])


def rehearsed(monkeypatch, features, summary, given=None):
    """What `auto` hands the fit beside the site's own images: features, and each class's total weight."""
    monkeypatch.setattr("adaptctl.adaptation.auto.fit_neck", lambda *arguments: arguments[3])
    survey = survey_site(features, source_logits(features), MEANS, summary)
    rehearsal = auto(source_weights("affine"), features, survey, label_scenes(survey), given, None, None)
    examples, targets = rehearsal(6000, np.random.default_rng(0))
    return examples, targets.mean(axis=0)


def test_absent_classes_are_rehearsed_on_examples_as_long_as_the_sites(monkeypatch):
    examples, weights = rehearsed(monkeypatch, 7 * draw([0, 150, 150, 0, 0, 0], drift=0)[0], SUMMARY)
    assert np.linalg.norm(examples, axis=1) == pytest.approx(7, abs=1e-3)
    assert weights[[1, 2]].max() < 0.001 < 0.25 < weights[[0, 3, 4, 5]].min()


def test_source_features_are_rehearsed_with_equal_classes(monkeypatch):
    given = SourceFeatures(*draw([500, 10, 10, 10, 10, 10], drift=0, seed=5))
    examples, weights = rehearsed(monkeypatch, draw([0, 150, 150, 0, 0, 0], drift=0)[0], None, given)
    assert (given.features == examples[0]).all(axis=1).any()
    assert weights[0] == pytest.approx(weights[5], rel=0.25)


def test_the_even_labelling_finds_classes_that_the_source_hardly_sees():
    features, labels = draw(EQUAL, drift=0.8 * (MEANS[0] - MEANS[1] + MEANS[2] - MEANS[3]))
    survey = survey_site(features, source_logits(features), MEANS, SUMMARY)
    assert (survey.source_labels == labels).mean() < 0.6
    assert (label_scenes(survey).argmax(axis=1) == labels).mean() > 0.95


def test_a_class_that_fills_the_site_is_not_split_among_absent_ones():
    """The even labelling alone gets about half of these right."""
    features, labels = draw([0, 300, 0, 0, 30, 0], drift=0)
    survey = survey_site(features, source_logits(features), MEANS, SUMMARY)
    assert (label_scenes(survey).argmax(axis=1) == labels).mean() > 0.98
