"""A classifier's verdict, with what a person needs to check it: the spot check and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptctl.artifacts.description import UNKNOWN, Scoring, VariantName
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile
from adaptctl.data.site import SiteRecord
from adaptctl.reports.classifier import Report
from adaptctl.tasks.adapting import Judged
from adaptctl.tasks.classification.fitting import Candidate, SurveyedSite, judge_candidate
from adaptctl.tasks.classification.folder import classifier_draft
from adaptctl.verdict.spot_check import Tally, spot_check_of, with_known_labels


class EncodedSite(NamedTuple):
    root: Path
    files: list[ImageFile]
    """Distinct, and known to be readable."""
    surveyed: SurveyedSite


def judged_for_people(
    encoded: EncodedSite,
    candidate: Candidate,
    classes: list[str],
    models: Mapping[VariantName, tuple[Weights, Scoring]],
    known: Mapping[str, str],
    seed: int,
    attention: Sequence[Mapping[str, float]] = (),
) -> Judged:
    """`models` are the source and any deployed weights. `known` are labels, by the images' digests."""
    site, survey = encoded.surveyed, encoded.surveyed.survey
    rival: VariantName = "current" if "current" in models else "source"
    verdict = judge_candidate(site, candidate, classes, models["current"][0] if "current" in models else None)
    scoring = Scoring(temperature=verdict.temperature, unknown_entropy=candidate.unknown_entropy)
    compared = models[rival], (candidate.weights, scoring)

    pair = [site.probabilities(*model) for model in compared]
    labels = [*classes, UNKNOWN][: max(scores.shape[1] for scores in pair)]
    before, after = (np.pad(scores, ((0, 0), (0, len(labels) - scores.shape[1]))) for scores in pair)
    old, new = ([labels[index] for index in scores.argmax(axis=1)] for scores in (before, after))
    files = [encoded.files[row] for row in survey.rows]
    digests = [weights.digest for weights, _ in compared]
    check = spot_check_of(digests, encoded.root, files, old, new, survey.scene_of_row, seed)
    check = check.replace(sample=[item.replace(label=known.get(item.sha256 or "")) for item in check.sample])
    tally = Tally.of([known.get(file.digest) for file in files], old, new)
    decision, reasons = with_known_labels(verdict.decision, verdict.reasons, check, tally, rival)

    record, features = SiteRecord.of(encoded.root, files, check), site.images.values[survey.rows]
    report = Report(record, labels, verdict.evidence, features, survey.scene_of_row, before, after, attention)
    draft = classifier_draft(classes, {**models, "candidate": compared[1]}, survey.summary)
    evidence = asdict(verdict.evidence)
    return Judged(decision, reasons, evidence, len(encoded.files), draft, record, report, tally.labelled)
