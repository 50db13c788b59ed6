"""A detector's site report: one HTML file that needs nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from adaptctl.artifacts.description import Description
from adaptctl.data.site import SiteRecord
from adaptctl.hardware import map_ahead
from adaptctl.reports.page import Figure, jpeg_base64, small_image, write_page
from adaptctl.runtime.detector import Found
from adaptctl.runtime.drawing import draw_boxes
from adaptctl.verdict.box_counts import Period
from adaptctl.verdict.box_survey import BoxSurvey
from adaptctl.verdict.detector import BoxEvidence

PICTURE_SIDE = 480
FEWEST_PAIRS = 4
RECURRING_PICTURES = 2


class Pictures(NamedTuple):
    path: str
    jpegs_base64: list[str]


@dataclass(frozen=True)
class BoxReport:
    site: SiteRecord
    surveyed: list[str]
    """The surveys' paths, relative to the site."""
    before: BoxSurvey
    after: BoxSurvey
    periods: Sequence[Period]
    evidence: BoxEvidence

    def write(self, file: Path, description: Description, *, show_images: bool) -> None:
        """Without `show_images`, the page has neither the site's pixels nor its file names."""
        classes, images = description.classes, len(self.surveyed)
        changed = [self.surveyed.index(item.path) for item in self.site.spot_check.sample]
        shown = [*changed, *(index for index in range(images) if index not in changed)][
            : max(FEWEST_PAIRS, len(changed))
        ]
        recurring = [index for index in range(images) if len(self.after.recurring[index].scores)][
            :RECURRING_PICTURES
        ]
        before, after = (survey.counts(len(classes)) / images for survey in (self.before, self.after))
        write_page(
            file,
            "detector.html",
            description,
            figures=self._figures(),
            classes=list(zip(classes, before, after, strict=True)),
            periods=self.periods,
            spot_check=self.site.spot_check,
            show_images=show_images,
            pairs=self._pictures(shown if show_images else [], self.before.confident, self.after.confident),
            recurring=self._pictures(recurring if show_images else [], self.after.recurring),
        )

    def _figures(self) -> list[Figure]:
        evidence = self.evidence
        kept = "none" if evidence.kept_share is None else f"{evidence.kept_share:.0%}"
        return [
            Figure(
                "Agreement across views",
                f"{evidence.incumbent_agreement:.0%} → {evidence.candidate_agreement:.0%}",
                "Of each model's best boxes are found again in a mirrored, smaller, darker view.",
            ),
            Figure(
                "Boxes an image",
                f"{evidence.incumbent_boxes:.1f} → {evidence.candidate_boxes:.1f}",
                "With a score of 0.5 or more, "
                f"in {evidence.surveyed_images} of {len(self.site.paths):,} images.",
            ),
            Figure("Steady boxes kept", kept, "Of those that were found in both views before."),
            Figure(
                "Recurring boxes", f"{evidence.recurring_share:.0%}", "Stand in one place in many images."
            ),
        ]

    def _pictures(self, indices: list[int], *answers: Sequence[Found]) -> list[Pictures]:
        def draw(index: int) -> Pictures:
            image = small_image(self.after.paths[index], PICTURE_SIDE)
            jpegs = [jpeg_base64(draw_boxes(image, found[index], None)) for found in answers] if image else []
            return Pictures(self.surveyed[index], jpegs)

        return list(map_ahead(draw, indices))
