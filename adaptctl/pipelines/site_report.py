"""What `adapt` leaves for a person: the report and the spot check."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.data.site import SiteRecord
from adaptctl.evaluation.checks import SMALLEST_SHIFT
from adaptctl.evaluation.estimates import ESTIMATE_ERROR
from adaptctl.evaluation.page import Figure
from adaptctl.evaluation.report import Report
from adaptctl.evaluation.spot_check import plan_spot_check
from adaptctl.evaluation.verdict import Verdict
from adaptctl.models.layout import SITE_DATA_FILE, SPOT_CHECK_FILE
from adaptctl.models.weights import Weights
from adaptctl.pipelines.proposal import Proposal
from adaptctl.pipelines.site_images import SiteImages
from adaptctl.runtime.description import UNKNOWN, ModelDescription, VariantName
from adaptctl.runtime.rows import write_csv


def write_site_files(
    folder: Path,
    description: ModelDescription,
    incumbent: Weights,
    proposal: Proposal,
    site: SiteImages,
    root: Path,
    seed: int,
) -> Report:
    survey = proposal.survey

    def probabilities(variant: VariantName, weights: Weights) -> Tensor:
        with torch.no_grad():
            return weights.calibrated(description.variants[variant], takes_pixels=False)(
                site.features(weights)[survey.rows]
            )[0]

    pair = probabilities(description.incumbent, incumbent), probabilities("candidate", proposal.candidate)
    labels = [*description.classes, UNKNOWN][: max(scores.shape[1] for scores in pair)]
    before, after = (functional.pad(scores, (0, len(labels) - scores.shape[1])) for scores in pair)
    paths = [site.files[row].path.relative_to(root).as_posix() for row in survey.rows.tolist()]
    old, new = ([labels[index] for index in scores.argmax(dim=1).tolist()] for scores in (before, after))
    spot_check = plan_spot_check(paths, old, new, survey.scene_of_row.numpy(), seed)
    record = SiteRecord(root=str(root.resolve()), paths=paths, spot_check=spot_check)
    write_site_record(folder, record)
    figures = _figures(proposal.verdict, len(paths))
    features = site.source_features[survey.rows]
    return Report(description, record, labels, figures, features, survey.scene_of_row, before, after)


def write_site_record(folder: Path, record: SiteRecord) -> None:
    record.write(folder / SITE_DATA_FILE)
    # Without either model's answer, which would sway whoever fills it in.
    rows = ({"path": item.path, "label": ""} for item in record.spot_check.sample)
    write_csv(folder / SPOT_CHECK_FILE, ("path", "label"), rows)


def _figures(verdict: Verdict, images: int) -> list[Figure]:
    evidence = verdict.evidence
    shift = Figure("Shift", "unknown", "This model has no summary of its source to measure against.")
    if evidence.shift is not None:
        note = (
            f"Of the site's distance from the source is systematic. Under {SMALLEST_SHIFT:.0%} is no shift."
        )
        shift = Figure("Shift", f"{evidence.shift:.0%}", note)
    unfamiliar = "" if not evidence.unfamiliar_share else f" {evidence.unfamiliar_share:.0%} look unfamiliar."
    return [
        Figure(
            "Estimated accuracy",
            f"{evidence.incumbent_accuracy:.0%} → {evidence.candidate_accuracy:.0%}",
            f"Made without labels. On benchmark sites it is off by {100 * ESTIMATE_ERROR.mean:.0f} points on "
            f"average, and by over {100 * ESTIMATE_ERROR.worst_tenth:.0f} on one in ten.",
        ),
        shift,
        Figure("Changed answers", f"{evidence.changed_share:.1%}", "Of the distinct scenes."),
        Figure(
            "Distinct scenes",
            f"{evidence.scenes:,}",
            f"In {images:,} images; a burst counts once.{unfamiliar}",
        ),
    ]
