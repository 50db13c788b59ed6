"""A classifier's site report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptctl.arrays import Floats, Indices
from adaptctl.artifacts.description import Description
from adaptctl.data.site import SiteRecord
from adaptctl.hardware import map_ahead
from adaptctl.reports.feature_map import flat_map
from adaptctl.reports.page import Figure, jpeg_base64, small_image, write_page
from adaptctl.verdict.checks import SMALLEST_SHIFT
from adaptctl.verdict.classifier import Evidence
from adaptctl.verdict.estimates import ESTIMATE_ERROR

MAP_POINTS = 400
LEAST_CERTAIN = 12
THUMBNAIL_SIDE = 144
MOST_CLASS_ROWS = 60


class Thumbnail(NamedTuple):
    path: str
    jpeg_base64: str | None
    before: str
    after: str
    score: float


class ClassRow(NamedTuple):
    number: int
    name: str
    before: float
    after: float


@dataclass(frozen=True)
class Report:
    site: SiteRecord
    labels: Sequence[str]
    evidence: Evidence
    features: Floats
    scenes: Indices
    before: Floats
    """The deployed model's probabilities for `site.paths`, over `labels`."""
    after: Floats
    """The candidate's."""
    attention: Sequence[Mapping[str, float]] = ()
    """After a federation: for each round, the weight of each source that answered."""

    def write(self, file: Path, description: Description, *, show_images: bool) -> None:
        """Without `show_images`, the page has neither the site's pixels nor its file names."""
        position = {path: index for index, path in enumerate(self.site.paths)}
        changed = [position[item.path] for item in self.site.spot_check.sample]
        write_page(
            file,
            "classifier.html",
            description,
            labels=self.labels,
            figures=_figures(self.evidence, len(self.site.paths)),
            classes=self._class_rows()[:MOST_CLASS_ROWS],
            attention=self.attention,
            sources=sorted({name for weights in self.attention for name in weights}),
            points=self._points,
            spot_check=self.site.spot_check,
            show_images=show_images,
            changed=self._thumbnails(changed) if show_images else [],
            uncertain=self._thumbnails(self._least_certain()) if show_images else [],
        )

    def _class_rows(self) -> list[ClassRow]:
        before, after = (
            (np.bincount(scores.argmax(axis=1), minlength=len(self.labels)) / len(scores)).tolist()
            for scores in (self.before, self.after)
        )
        rows = [ClassRow(index, name, before[index], after[index]) for index, name in enumerate(self.labels)]
        return sorted(rows, key=lambda row: -max(row.before, row.after))

    @cached_property
    def _points(self) -> list[tuple[float, float, int, int]]:
        shown = np.random.default_rng(0).permutation(len(self.features))[:MAP_POINTS]
        x, y = flat_map(self.features[shown]).T.tolist()
        before, after = (scores[shown].argmax(axis=1).tolist() for scores in (self.before, self.after))
        return list(zip(x, y, before, after, strict=True))

    def _least_certain(self) -> list[int]:
        one_a_scene: dict[int, int] = {}
        for index in self.after.max(axis=1).argsort().tolist():
            one_a_scene.setdefault(int(self.scenes[index]), index)
            if len(one_a_scene) == LEAST_CERTAIN:
                break
        return list(one_a_scene.values())

    def _thumbnails(self, indices: list[int]) -> list[Thumbnail]:
        def thumbnail(index: int) -> Thumbnail:
            path, after = self.site.paths[index], self.after[index]
            names = self.labels[int(self.before[index].argmax())], self.labels[int(after.argmax())]
            image = small_image(Path(self.site.root, path), THUMBNAIL_SIDE)
            return Thumbnail(path, jpeg_base64(image) if image else None, *names, float(after.max()))

        return list(map_ahead(thumbnail, indices))


def _figures(evidence: Evidence, images: int) -> list[Figure]:
    shift = Figure("Shift", "unknown", "This model has no summary of its source to measure against.")
    if evidence.shift is not None:
        note = (
            f"Of the site's distance from the source is systematic. Under {SMALLEST_SHIFT:.0%} is no shift."
        )
        shift = Figure("Shift", f"{evidence.shift:.0%}", note)
    unfamiliar = "" if not evidence.unfamiliar_share else f" {evidence.unfamiliar_share:.0%} look unfamiliar."
    note = f"The classes' match with the source is only {evidence.match:.2f}, too low for an estimate."
    estimate = Figure("Estimated accuracy", "unknown", note)
    if evidence.candidate_accuracy is not None:
        note = (
            f"Made without labels. On benchmark sites it is off by {100 * ESTIMATE_ERROR.mean:.0f} points on "
            f"average, and by over {100 * ESTIMATE_ERROR.worst_tenth:.0f} on one in ten."
        )
        estimate = Figure(
            estimate.title, f"{evidence.incumbent_accuracy:.0%} → {evidence.candidate_accuracy:.0%}", note
        )
    return [
        estimate,
        shift,
        Figure("Changed answers", f"{evidence.changed_share:.1%}", "Of the distinct scenes."),
        Figure(
            "Distinct scenes",
            f"{evidence.scenes:,}",
            f"In {images:,} images; a burst counts once.{unfamiliar}",
        ),
    ]
