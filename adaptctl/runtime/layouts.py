"""Which columns and categories each task's answers have."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from adaptctl.artifacts.description import Description
from adaptctl.runtime.answers import View

if TYPE_CHECKING:
    from adaptctl.data.formats.coco_ids import CocoIds

COLUMNS = ("path", "label", "score", "error")
CORNERS = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True)
class Layout(ABC):
    description: Description
    top_k: int
    has_frames: bool
    extras: Sequence[str]
    ids: CocoIds | None = None
    """Those of the user's own annotation file."""

    @cached_property
    def columns(self) -> list[str]:
        return [*COLUMNS, *self.own_columns(), *["frame"] * self.has_frames, *self.extras]

    @cached_property
    def numbers(self) -> dict[str, str]:
        """Each class's, in MegaDetector's JSON."""
        return {name: str(number) for number, name in enumerate(self.description.labels, start=1)}

    @abstractmethod
    def own_columns(self) -> Sequence[str]: ...

    @abstractmethod
    def megadetector_categories(self) -> dict[str, object]: ...

    @abstractmethod
    def megadetector_detections(self, view: View) -> Iterator[dict[str, object]]: ...


class ClassLayout(Layout):
    def own_columns(self) -> Sequence[str]:
        ranks = range(2, min(self.top_k, len(self.description.labels)) + 1)
        return [f"{name}_{rank}" for rank in ranks for name in ("label", "score")]

    def megadetector_categories(self) -> dict[str, object]:
        names = {number: name for name, number in self.numbers.items()}
        return {"detection_categories": {"1": "image"}, "classification_categories": names}

    def megadetector_detections(self, view: View) -> Iterator[dict[str, object]]:
        """One detection that covers the image."""
        if ranked := [[self.numbers[one["label"]], one["score"]] for one in view["findings"]]:
            yield {"category": "1", "conf": 1.0, "bbox": [0.0, 0.0, 1.0, 1.0], "classifications": ranked}


class BoxLayout(Layout):
    def own_columns(self) -> Sequence[str]:
        return CORNERS

    def megadetector_categories(self) -> dict[str, object]:
        return {"detection_categories": {number: name for name, number in self.numbers.items()}}

    def megadetector_detections(self, view: View) -> Iterator[dict[str, object]]:
        for one in view["findings"]:
            (x1, y1, x2, y2), (width, height) = one["box"], view["size"]
            shares = x1 / width, y1 / height, (x2 - x1) / width, (y2 - y1) / height
            bbox = [round(share, 5) for share in shares]
            yield {"category": self.numbers[one["label"]], "conf": one["score"], "bbox": bbox}
