"""A classifier's site report: one HTML file that needs nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from adaptctl.data.site import SiteRecord
from adaptctl.evaluation.feature_map import flat_map
from adaptctl.evaluation.page import Figure, jpeg_base64, small_image, write_page
from adaptctl.hardware import map_ahead
from adaptctl.runtime.description import ModelDescription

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
    description: ModelDescription
    site: SiteRecord
    labels: Sequence[str]
    figures: Sequence[Figure]
    features: Tensor
    scenes: Tensor
    before: Tensor
    """The incumbent's probabilities for `site.paths`, over `labels`."""
    after: Tensor
    """The candidate's."""
    attention: Sequence[Mapping[str, float]] = ()
    """After a federation: for each round, the weight of each source that answered."""

    def write(self, file: Path, *, show_images: bool) -> None:
        """Without `show_images`, the page has neither the site's pixels nor its file names."""
        position = {path: index for index, path in enumerate(self.site.paths)}
        changed = [position[item.path] for item in self.site.spot_check.sample]
        write_page(
            file,
            "report.html",
            self.description,
            labels=self.labels,
            figures=self.figures,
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
            (scores.argmax(dim=1).bincount(minlength=len(self.labels)) / len(scores)).tolist()
            for scores in (self.before, self.after)
        )
        rows = [ClassRow(index, name, before[index], after[index]) for index, name in enumerate(self.labels)]
        return sorted(rows, key=lambda row: -max(row.before, row.after))

    @cached_property
    def _points(self) -> list[tuple[float, float, int, int]]:
        shown = torch.randperm(len(self.features), generator=torch.Generator().manual_seed(0))[:MAP_POINTS]
        x, y = flat_map(self.features[shown]).T.tolist()
        before, after = (scores[shown].argmax(dim=1).tolist() for scores in (self.before, self.after))
        return list(zip(x, y, before, after, strict=True))

    def _least_certain(self) -> list[int]:
        one_a_scene: dict[int, int] = {}
        for index in self.after.amax(dim=1).argsort().tolist():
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
