"""The verdict on made-up features, where the truth is known."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from made_up import (
    DOMINANT,
    DRIFT,
    EQUAL,
    MEANS,
    NAMES,
    SUMMARY,
    WIDTH,
    accuracy,
    adapted,
    draw,
    noise,
    source_logits,
    verdict_on,
)
from scenes import write_scenes

import adaptctl
from adaptctl.adaptation.consensus import label_scenes
from adaptctl.adaptation.scenes import group_scenes
from adaptctl.adaptation.survey import survey_site
from adaptctl.arrays import one_hot, softmax, unit_length
from adaptctl.verdict.checks import check_gain, check_match, check_size, check_tangle
from adaptctl.verdict.estimates import measure_match
from adaptctl.verdict.spot_check import Tally
from adaptctl.verdict.succession import judge_new_source


def test_the_guard_stops_shot_where_it_splits_a_dominant_class(tmp_path):
    site = draw(DOMINANT)
    model, verdict = adapted("shot", site[0], tmp_path)
    assert accuracy(model, *site) < accuracy(source_logits, *site) - 0.02
    assert verdict.decision != "accept"


def test_open_set_shot_rejects_strangers_and_asks_for_review(tmp_path):
    features, labels = draw(EQUAL, drift=0)
    strangers = np.roll(draw([90], drift=0, seed=2)[0], 20, axis=1)
    model, verdict = adapted("shot-open", np.vstack([features, strangers]), tmp_path)
    assert accuracy(model, features, labels) > 0.95
    assert accuracy(model, strangers, 6) > 0.5
    assert verdict.decision != "accept"
    assert "unknown" in " ".join(verdict.reasons)


def test_the_right_answers_are_accepted_and_calibrated():
    features, labels = draw(EQUAL)
    verdict = verdict_on(features, labels)
    assert verdict.decision == "accept"
    assert verdict.evidence.candidate_accuracy == pytest.approx(1, abs=0.1)
    score = softmax(5.0 * one_hot(labels, 6) / verdict.temperature).max(axis=1).mean()
    assert verdict.evidence.candidate_accuracy <= score.item() < 1


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (np.zeros_like, "collapsed"),
        (lambda labels: np.array([0, 2, 1, 3, 4, 5])[labels], "swapped"),
        (lambda labels: np.where((labels == 3) & (np.arange(360) % 2 == 0), 4, labels), "split"),
    ],
)
def test_a_spoilt_candidate_is_refused_with_its_fault_named(spoil, reason):
    features, labels = draw(EQUAL)
    verdict = verdict_on(features, spoil(labels))
    assert verdict.decision != "accept"
    assert reason in " ".join(verdict.reasons)


def test_an_unshifted_site_keeps_the_source_whatever_its_class_mix():
    verdict = verdict_on(*draw(DOMINANT, drift=0))
    assert (verdict.decision, "no shift" in verdict.reasons[0]) == ("keep-source", True)


def test_bursts_count_once():
    features, labels = draw([3] * 6)
    frames = np.tile(features, (20, 1)) + 0.01 * noise(360)
    scenes = group_scenes(unit_length(frames)).reshape(20, 18)
    assert (scenes == scenes[0]).all()
    verdict = verdict_on(frames, np.tile(labels, 20))
    assert (verdict.decision, verdict.reasons) == (
        "review",
        ["The 360 images show only 18 distinct scenes; judging needs 40."],
    )


def test_many_classes_need_more_scenes():
    survey = SimpleNamespace(scenes=60, rows=range(60), source_labels=np.arange(60) % 30)
    assert check_size(survey).reason.endswith("judging needs 90.")
    survey.source_labels %= 3
    assert check_size(survey) is None


def test_a_site_unlike_the_source_is_not_accepted():
    strangers = np.roll(draw(EQUAL)[0], 20, axis=1)
    verdict = verdict_on(strangers, source_logits(strangers).argmax(axis=1))
    assert "unlike anything in the source" in " ".join(verdict.reasons)


def test_a_current_model_is_replaced_only_by_a_better_one():
    features, labels = draw(EQUAL)
    assert verdict_on(features, labels, current=labels).decision == "keep-source"
    assert verdict_on(features, labels, current=source_logits(features).argmax(axis=1)).decision == "accept"
    assert (
        verdict_on(features, labels, current=np.where(np.arange(360) % 40 > 0, labels, 0)).decision
        == "review"
    )
    stale = source_logits(draw(EQUAL, drift=1.3 * DRIFT)[0]).argmax(axis=1)
    assert verdict_on(features, labels, current=stale).decision == "accept"


def test_an_unaccepted_candidate_is_kept_beside_the_deployed_source(cli, source_model, tmp_path):
    site = write_scenes(tmp_path / "site", 1, shifted=True, classes=("bar", "ring"))
    result = cli("adapt", source_model, site, "--out", tmp_path / "m", "--json").json
    assert (result["method"], result["verdict"], result["deployed"]) == ("auto", "review", "source")
    assert (tmp_path / "m/candidate.safetensors").is_file()
    assert adaptctl.validate(tmp_path / "m").headline() == adaptctl.validate(source_model).headline()


def test_the_current_model_stays_deployed_until_it_is_beaten(source_model, site_model, site_images, tmp_path):
    result = adaptctl.adapt(source_model, site_images, tmp_path / "m", method="shot", current=site_model)
    assert (result.verdict, result.deployed) == ("keep-source", "current")
    assert (
        adaptctl.validate(result.model, site_images).headline()
        == adaptctl.validate(site_model, site_images).headline()
    )
    assert adaptctl.decide(result.model, accept=True).deployed == "candidate"
    assert adaptctl.decide(result.model, keep_source=True).deployed == "current"


def test_an_adapted_model_can_be_adapted_again(site_model, site_images, tmp_path):
    again = adaptctl.adapt(site_model, site_images, tmp_path / "m")
    assert again.evidence["shift"] is None  # its trunk has moved, so the source's summary is void
    assert adaptctl.validate(again.model).source == adaptctl.validate(site_model).headline()
    assert [step["stage"] for step in json.loads((again.model / "model.json").read_text())["lineage"]] == [
        "train",
        "adapt",
        "adapt",
    ]


def test_without_a_summary_a_gain_that_an_unshifted_site_could_show_is_not_enough():
    opinion = one_hot(np.zeros(100, int), 2)
    deployed, candidate = (np.arange(100) < 3).astype(int), np.zeros(100, int)
    verdicts = [
        check_gain(SimpleNamespace(summary=one), deployed, candidate, opinion, 0)[0]
        for one in (SUMMARY, None)
    ]
    assert verdicts == ["accept", "review"]


def test_a_site_whose_groups_the_source_misnames_is_reviewed_and_gets_no_estimate(tmp_path):
    """Each group is tight and apart, but only by chance does it lean towards any of the source's classes."""
    features, labels = draw(EQUAL, drift=0)
    features = unit_length(features - 0.7 * MEANS[labels] + 0.15 * noise(6)[labels])
    for summary in (SUMMARY, None):
        model, verdict = adapted("auto", features, tmp_path, summary)
        assert (model(features).argmax(1) != source_logits(features).argmax(1)).mean() > 0.2
        assert (verdict.decision, verdict.evidence.candidate_accuracy) == ("review", None)
        assert "their match is 0." in " ".join(verdict.reasons)


def test_the_match_is_a_cosine_that_ignores_a_common_shift():
    def match(features):
        labels = np.array([0, 1])
        return measure_match(
            SimpleNamespace(
                features=features,
                source_labels=labels,
                classes=6,
                familiarity=np.ones(2),
                summary=None,
                class_directions=MEANS,
            )
        )

    aside = np.eye(WIDTH)[10]
    assert match(MEANS[:2] + 3 * aside) == pytest.approx(1)
    assert match(np.stack([MEANS[0] + aside, MEANS[1] - aside])) == pytest.approx(3**-0.5)


def test_the_far_worse_steel_model_is_not_accepted(shared_data, tmp_path):
    for name in ("xsdd", "neu"):
        for file in sorted((shared_data / "steel" / name).glob("*/*"))[::6]:
            (tmp_path / name / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, tmp_path / name / file.parent.name)
    result = adaptctl.adapt(
        adaptctl.train(tmp_path / "xsdd", tmp_path / "a").model, tmp_path / "neu", tmp_path / "b"
    )
    assert (result.verdict, result.deployed, result.evidence["candidate_accuracy"]) == (
        "review",
        "source",
        None,
    )
    assert "<b>unknown</b>" in result.report.read_text()


def test_a_new_source_replaces_an_earlier_one_but_an_adapted_model_only_on_evidence():
    def outcome(site, current, is_adapted, tally=(0, 0, 0)):
        survey = survey_site(site, source_logits(site), MEANS, SUMMARY)
        logits = one_hot(current, 6)
        return judge_new_source(
            survey, label_scenes(survey), logits, NAMES, Tally(*tally), is_adapted=is_adapted
        ).decision

    (shifted, labels), unshifted = draw(EQUAL), draw(EQUAL, drift=0)[0]
    for site in (unshifted, shifted):
        swapped = np.array([0, 2, 1, 4, 3, 5])[source_logits(site).argmax(axis=1)]
        assert [outcome(site, swapped, adapted) for adapted in (False, True)] == ["accept"] * 2
    assert [outcome(shifted, labels, adapted) for adapted in (False, True)] == ["review", "keep-source"]
    assert outcome(shifted, labels, True, tally=(9, 0, 9)) == "accept"


def test_two_classes_need_a_higher_match_and_tangled_ones_a_person():
    deployed, few, many = (np.arange(100) < changed for changed in (0, 1, 8))
    two, six = (
        SimpleNamespace(classes=classes, summary=SUMMARY, cut=lambda labels: 0.2) for classes in (2, 6)
    )
    assert check_match(two, 0.7, deployed, many).decision == "review"
    assert check_match(six, 0.7, deployed, many) is check_match(two, 0.7, deployed, few) is None
    assert (check_tangle(six, deployed, many).decision, check_tangle(six, deployed, few)) == (
        "review",
        None,
    )
