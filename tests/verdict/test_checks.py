"""Each check has its say in the verdict, and the verdict in what is deployed."""

from types import SimpleNamespace

import numpy as np
import pytest
from made_up import EQUAL, MEANS, NAMES, SUMMARY, draw, source_logits, verdict_on

import adaptctl
from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.survey import survey_site
from adaptctl.arrays import one_hot
from adaptctl.data.files import hash_images
from adaptctl.data.site import SpotCheck
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet, KnownFeatures
from adaptctl.tasks.classification.fitting import Candidate, SurveyedSite, judge_candidate
from adaptctl.tasks.table import open_model
from adaptctl.verdict.checks import check_gain, trusts_names
from adaptctl.verdict.classifier import judge
from adaptctl.verdict.estimates import measure_explained
from adaptctl.verdict.spot_check import Tally, with_known_labels


def gain_finding(*runs):
    """Each run is a count of scenes, and what the deployed model, the candidate and the consensus say."""
    deployed, candidate, opinion = np.repeat([run[1:] for run in runs], [run[0] for run in runs], axis=0).T
    return check_gain(SimpleNamespace(summary=SUMMARY), deployed, candidate, one_hot(opinion, 3), 0)


def test_changes_that_the_consensus_disputes_must_be_paid_for():
    assert gain_finding((97, 0, 0, 0), (3, 0, 1, 1)).decision == "accept"
    assert gain_finding((77, 0, 0, 0), (3, 0, 1, 1), (20, 0, 1, 2)).decision == "review"


def test_a_clear_loss_needs_no_person():
    finding = gain_finding((90, 0, 0, 0), (10, 0, 1, 0))
    assert (finding.decision, "against it, by 10.0 points" in finding.reason) == ("keep-source", True)


def test_a_candidate_that_diverged_is_refused():
    features, labels = draw(EQUAL)
    survey, logits = survey_site(features, source_logits(features), MEANS, SUMMARY), one_hot(labels, 6)
    logits[7, 2] = np.nan
    verdict = judge(survey, label_scenes(survey), logits, NAMES)
    assert (verdict.decision, "diverged" in verdict.reasons[0]) == ("keep-source", True)


def test_beating_a_poor_deployed_model_is_not_beating_the_source():
    features, labels = draw(EQUAL)
    swapped = np.array([0, 2, 1, 3, 4, 5])[labels]
    verdict = verdict_on(features, swapped, current=np.array([0, 2, 1, 4, 5, 3])[labels])
    assert verdict.decision != "accept"
    assert any(reason.startswith("Against the source") for reason in verdict.reasons)


def test_answers_that_part_look_alikes_are_named():
    features, labels = draw(EQUAL)
    scattered = np.where(np.arange(360) % 3 == 0, np.random.default_rng(0).integers(6, size=360), labels)
    reasons = " ".join(verdict_on(features, scattered).reasons)
    assert "classes are tangled" in reasons
    assert "parts look-alike scenes more often" in reasons


@pytest.mark.parametrize(
    ("tally", "decision"), [((5, 3, 8), "accept"), ((3, 5, 8), "review"), ((0, 8, 8), "keep-source")]
)
def test_labels_that_lean_against_a_candidate_stop_it(tally, decision):
    check = SpotCheck(scenes=100, changed_scenes=0, sample=[])
    assert with_known_labels("accept", [], check, Tally(*tally), "source")[0] == decision


def test_the_candidates_scores_are_scaled_to_its_estimated_accuracy(source_model, site_images, tmp_path):
    result = adaptctl.adapt(
        source_model, site_images, tmp_path / "m", guard=False, settings={"trainable": "head"}
    )
    folder = open_model(result.model)
    temperature = folder.description.variants["candidate"].temperature
    files = hash_images(sorted(site_images.rglob("*.png")), decode=False)[0]
    features = FileSet(files).features(folder.weights(), Engine())
    survey = SurveyedSite.of(
        folder.weights("source"),
        folder.summary(),
        KnownFeatures(FileSet(files), folder.weights().trunk_digest, features),
        Engine(),
        0,
    )
    verdict = judge_candidate(survey, Candidate(folder.weights()), folder.description.classes)
    assert temperature == pytest.approx(verdict.temperature, rel=0.02) != pytest.approx(1, rel=0.05)


def site_with(along_classes, aside, summary=None, classes=3):
    """Four scenes of 22 features, which vary along one contrast and one direction that no class uses."""
    directions, aside_axis = np.eye(classes, 22), np.eye(22)[-1]
    steps = [along_classes**0.5 * (directions[0] - directions[1]) / 2**0.5, aside**0.5 * aside_axis]
    features = 5 + np.vstack([steps, np.negative(steps)])
    return SimpleNamespace(features=features, class_directions=directions, classes=classes, summary=summary)


def test_the_explained_share_is_what_lies_beyond_chance():
    assert measure_explained(site_with(1, 1)) == pytest.approx((11 - 2) / (22 - 2))
    assert measure_explained(site_with(1, 10)) == pytest.approx(0, abs=1e-6)
    assert measure_explained(site_with(1, 0, classes=6)) == 0


def test_only_weights_may_match_less_and_only_where_the_classes_explain_the_site():
    assert trusts_names(site_with(1, 1), 0.4)
    assert trusts_names(site_with(1, 10), 0.6)
    assert not trusts_names(site_with(1, 10), 0.55)
    assert not trusts_names(site_with(1, 1), 0.3)
    assert not trusts_names(site_with(1, 1, SUMMARY), 0.55)
    assert not trusts_names(site_with(1, 1, classes=2), 0.7)
