"""What every reader gives: each image as its annotation has it, before any check."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from adaptctl.data.formats.tree import stem_of
from adaptctl.data.formats.words import Said
from adaptctl.data.manifest import Box


class Annotated(NamedTuple):
    written: str
    """How the annotation names the image."""
    origin: str
    """The annotation file, relative to the root."""
    boxes: Sequence[Box] | None = ()
    """None where something is known to be there, but has no box."""
    labels: Sequence[str] = ()
    """Of the whole image."""
    size: tuple[float, float] | None = None
    """The width and height that the annotation states."""
    relative: bool = False
    """Boxes are shares of the width and height."""
    alone: bool = False
    """Whether `origin` is about this image only."""
    line: int | None = None
    split: Said | None = None
    time_of_day: str | None = None
    group: str | None = None
    domain: str = ""
    image: str | None = None
    """Relative to the root, once it is found."""


def named_after_image(origin: str, boxes: Sequence[Box], **more: Any) -> Annotated:
    return Annotated(stem_of(origin), origin, boxes, alone=True, **more)


@dataclass
class Annotations:
    images: list[Annotated] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """Where the format declares them."""
    class_lists: list[str] = field(default_factory=list)
    """The files that those come from."""
    others_are_empty: bool = False
    """Whether an image without an annotation shows nothing, unless its whole folder is unlabelled."""

    @property
    def has_boxes(self) -> bool:
        return any(one.boxes for one in self.images)

    @property
    def has_labels(self) -> bool:
        return any(one.labels for one in self.images)


def numbers(cells: Iterable[Any]) -> list[float]:
    values = [float(cell) for cell in cells]
    if not all(map(math.isfinite, values)):
        raise ValueError(f"a box has the coordinates {values}")
    return values


def are_numbers(cells: Iterable[str]) -> bool:
    try:
        return bool([float(cell) for cell in cells])
    except ValueError:
        return False


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    across, down = numbers([width or 0, height or 0])
    return (across, down) if across > 0 and down > 0 else None


def box_around(label: str, points_xy: Sequence[float], *, ignored: bool = False) -> Box:
    across, down = points_xy[0::2], points_xy[1::2]
    return Box(label, min(across), min(down), max(across), max(down), ignored)


def around_turned(box: Box, degrees: Any, *, is_ellipse: bool = False) -> Box:
    """The upright box around one that was turned about its centre."""
    [angle] = map(math.radians, numbers([degrees or 0]))
    if not angle:
        return box
    cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
    x, y, across, down = (
        (box.x1 + box.x2) / 2,
        (box.y1 + box.y2) / 2,
        (box.x2 - box.x1) / 2,
        (box.y2 - box.y1) / 2,
    )
    reach_x, reach_y = (
        math.hypot(*parts) if is_ellipse else sum(parts)
        for parts in ((across * cosine, down * sine), (across * sine, down * cosine))
    )
    return Box(box.label, x - reach_x, y - reach_y, x + reach_x, y + reach_y, box.ignored)
