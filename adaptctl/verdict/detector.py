"""Should a candidate detector replace the one that a site has now? Judged without labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptctl.artifacts.description import VerdictName
from adaptctl.runtime.detector import CONFIDENT, Found
from adaptctl.runtime.matching import partner_scores
from adaptctl.verdict.box_counts import ENOUGH_BOXES, Period, failure
from adaptctl.verdict.box_survey import BoxSurvey, best, total
from adaptctl.verdict.findings import (
    Finding,
    new_source_replaces,
    new_source_waits,
    objections_from_source,
    settle,
)

FEWEST_IMAGES = 20
LEAST_AGREEMENT = 0.5
AGREEMENT_GAIN = 0.02
LEAST_KEPT = 0.75
LEAST_KEPT_OF_A_CLASS = 0.5
FEWEST_OF_A_CLASS = 8
RANK_SLACK = 1.5
"""A box counts as kept while it is among this many times the compared number of best boxes."""
NEWLY_RECURRING_SHARE = 0.15


@dataclass(frozen=True)
class BoxEvidence:
    surveyed_images: int
    incumbent_boxes: float
    """Confident ones in an image, on average."""
    candidate_boxes: float
    incumbent_agreement: float
    """The share of its best boxes that it also finds in another view."""
    candidate_agreement: float
    kept_share: float | None
    """Of the confident boxes that the deployed model finds in both views, those that the candidate finds."""
    recurring_share: float
    """Of the candidate's confident boxes."""
    changed_share: float
    """Of the images."""


@dataclass(frozen=True)
class BoxVerdict:
    decision: VerdictName
    reasons: list[str]
    evidence: BoxEvidence


def judge_boxes(
    deployed: BoxSurvey,
    candidate: BoxSurvey,
    periods: Sequence[Period],
    classes: Sequence[str],
    source: BoxSurvey | None = None,
) -> BoxVerdict:
    """`source` is given where another model is deployed. The candidate must beat both."""
    evidence, results = _compare(deployed, candidate, classes)
    if source:
        results += objections_from_source(_compare(source, candidate, classes)[1])
    if evidence.surveyed_images < FEWEST_IMAGES:  # then the other checks mean little, either way
        text = f"The site has only {evidence.surveyed_images} distinct images; judging needs {FEWEST_IMAGES}."
        results = [Finding("review", text)]
    if cause := failure(periods):
        results.insert(0, Finding("keep-source", f"{cause} Training stopped there."))
    return BoxVerdict(*settle(results, against_deployed=source is not None), evidence)


def judge_new_detector(
    deployed: BoxSurvey, source: BoxSurvey, classes: Sequence[str], *, is_adapted: bool
) -> Finding:
    """As `succession.py` has it for classifiers."""
    decision = judge_boxes(deployed, source, (), classes).decision
    if decision == "accept":
        return new_source_replaces("it finds its boxes again in another view more often")
    if decision == "keep-source":
        return new_source_waits("it loses boxes, or is less steady across views", asks=not is_adapted)
    if is_adapted:
        return new_source_waits("there is no clear evidence that it is better", asks=True)
    return new_source_replaces("that is an earlier source, and nothing speaks for it")


def _compare(
    deployed: BoxSurvey, candidate: BoxSurvey, classes: Sequence[str]
) -> tuple[BoxEvidence, list[Finding | None]]:
    images, before, after = len(candidate.paths), total(deployed.confident), total(candidate.confident)
    compared = max(1, before, after)
    steady = deployed.steady(compared)
    # A model that the shift has blinded finds the same faint scenery in both views.
    reliable = [found.at_least(CONFIDENT) for found in steady]
    pairs = zip(reliable, best(candidate.plain, round(RANK_SLACK * compared)), strict=True)
    kept = np.concatenate([partner_scores(old, new) > 0 for old, new in pairs])
    evidence = BoxEvidence(
        surveyed_images=images,
        incumbent_boxes=before / images,
        candidate_boxes=after / images,
        incumbent_agreement=min(1.0, total(steady) / compared),
        candidate_agreement=min(1.0, total(candidate.steady(compared)) / compared),
        kept_share=float(kept.mean()) if len(kept) else None,
        recurring_share=total(candidate.recurring) / max(1, after),
        changed_share=float(np.mean(deployed.differs_from(candidate))),
    )
    if after < ENOUGH_BOXES:
        text = (
            f"The candidate is confident of only {after} boxes in {images} images, "
            f"and the deployed model of {before}."
        )
        return evidence, [Finding("keep-source" if before > 2 * after else "review", text)]
    return evidence, [
        _check_kept(reliable, kept, classes),
        _check_thinning(deployed, candidate, classes),
        _check_recurring(deployed, candidate),
        _check_agreement(evidence),
    ]


def _check_kept(
    steady: Sequence[Found], kept: np.typing.NDArray[np.bool_], classes: Sequence[str]
) -> Finding | None:
    if len(kept) >= ENOUGH_BOXES and kept.mean() < LEAST_KEPT:
        return Finding(
            "review", f"The candidate loses {1 - kept.mean():.0%} of the boxes that were steady before."
        )
    labels = np.concatenate([found.labels for found in steady])
    for label, name in enumerate(classes):
        own = kept[labels == label]
        if len(own) >= FEWEST_OF_A_CLASS and own.mean() < LEAST_KEPT_OF_A_CLASS:
            text = (
                f"The class '{name}' is starving: "
                f"the candidate finds {own.sum()} of its {len(own)} steady boxes."
            )
            return Finding("keep-source", text)
    return None


def _check_thinning(deployed: BoxSurvey, candidate: BoxSurvey, classes: Sequence[str]) -> Finding | None:
    """A model that keeps only the easy objects agrees with itself very well."""
    before, after = deployed.counts(len(classes)), candidate.counts(len(classes))
    for name, old, new in zip(classes, before, after, strict=True):
        if old >= ENOUGH_BOXES and new < LEAST_KEPT * old:
            text = f"The candidate is confident of far fewer '{name}': {new} boxes, down from {old}."
            return Finding("review", f"{text} It may have dropped false alarms, or the hard objects.")
    return None


def _check_recurring(deployed: BoxSurvey, candidate: BoxSurvey) -> Finding | None:
    pairs = zip(candidate.recurring, deployed.confident, strict=True)
    new = sum(int((partner_scores(recurring, old) == 0).sum()) for recurring, old in pairs)
    share = new / total(candidate.confident)
    if share < NEWLY_RECURRING_SHARE:
        return None
    text = (
        f"{share:.0%} of the candidate's boxes are new and recur in one place, "
        "so it may have learnt the scenery."
    )
    return Finding("review", text)


def _check_agreement(evidence: BoxEvidence) -> Finding:
    before, after = evidence.incumbent_agreement, evidence.candidate_agreement
    facts = (
        f"The candidate finds {after:.0%} of its best boxes again in another view, "
        f"against {before:.0%} before"
    )
    if after <= before - AGREEMENT_GAIN:
        return Finding("keep-source", f"{facts}.")
    if after < LEAST_AGREEMENT:
        return Finding("review", f"{facts}: too few to rely on.")
    # Close to full agreement there is little left to gain.
    if after >= before + min(AGREEMENT_GAIN, (1 - before) / 5) and evidence.changed_share:
        return Finding("accept", f"{facts}.")
    return Finding("review", f"{facts}: no clear evidence that it is better. A spot check would settle it.")
