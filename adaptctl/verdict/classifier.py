"""Should a candidate replace the model that a site has now? Judged without labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptctl.adaptation.survey import Survey
from adaptctl.arrays import Floats, Indices, Mask
from adaptctl.artifacts.description import VerdictName
from adaptctl.verdict import checks
from adaptctl.verdict.estimates import estimate_accuracy, measure_match, measure_shift, temperature_for
from adaptctl.verdict.findings import Finding, objections_from_source, settle

DEPLOYED_MODEL_MARGIN = 0.08  # the consensus saw these very images, and the deployed model did not


@dataclass(frozen=True)
class Evidence:
    scenes: int
    changed_share: float
    shift: float | None
    """None without a summary of the source."""
    unfamiliar_share: float | None
    """None where the classes are too many to tell."""
    match: float
    incumbent_accuracy: float | None
    """An estimate, as is the next. None where the match is too low for the source's names to be trusted."""
    candidate_accuracy: float | None


@dataclass(frozen=True)
class Verdict:
    decision: VerdictName
    reasons: list[str]
    evidence: Evidence
    temperature: float
    """For the candidate: its mean score is then near its estimated accuracy."""


def judge(
    site: Survey,
    consensus: Floats,
    candidate_logits: Floats,
    classes: Sequence[str],
    deployed_logits: Floats | None = None,
    rejected: Mask | None = None,
) -> Verdict:
    """Logits and `rejected` have a row an image. Without `deployed_logits`, the source is deployed."""
    logits = site.by_scene(candidate_logits)
    candidate = logits.argmax(1)
    deployed = site.source_labels if deployed_logits is None else site.by_scene(deployed_logits).argmax(1)
    match, estimate = measure_match(site), estimate_accuracy(site, candidate, consensus)
    is_trusted = checks.trusts_names(site, match)
    evidence = Evidence(
        scenes=site.scenes,
        changed_share=checks.share(candidate != deployed),
        shift=measure_shift(site),
        unfamiliar_share=None if site.unfamiliar is None else checks.share(site.unfamiliar),
        match=match,
        incumbent_accuracy=estimate_accuracy(site, deployed, consensus) if is_trusted else None,
        candidate_accuracy=estimate if is_trusted else None,
    )
    if not np.isfinite(logits).all():
        return Verdict("keep-source", ["Training diverged: some scores are not numbers."], evidence, 1.0)

    def against(labels: Indices, margin: float) -> list[Finding | None]:
        return [
            checks.check_collapse(labels, candidate, consensus.argmax(1), classes),
            checks.check_overruling(site, labels, candidate, classes),
            checks.check_match(site, match, labels, candidate),
            checks.check_tangle(site, labels, candidate),
            checks.check_borders(site, labels, candidate),
            checks.check_gain(site, labels, candidate, consensus, margin),
        ]

    is_adapted = not np.array_equal(deployed, site.source_labels)
    results = [
        checks.check_shift(evidence.shift),
        checks.check_familiarity(evidence.unfamiliar_share),
        checks.check_rejections(rejected),
        *against(deployed, DEPLOYED_MODEL_MARGIN if is_adapted else 0),
    ]
    if is_adapted:
        results += objections_from_source(against(site.source_labels, 0))
    if too_few := checks.check_size(site):  # then the other checks mean little, either way
        results = [too_few, checks.check_familiarity(evidence.unfamiliar_share)]
    decision, reasons = settle(results, against_deployed=deployed_logits is not None)
    return Verdict(decision, reasons, evidence, temperature_for(logits, consensus, estimate))
