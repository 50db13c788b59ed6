"""What a model says of one file. These are plain JSON, since a ledger stores them."""

from typing import NotRequired, TypedDict


class Finding(TypedDict):
    label: str
    score: float
    box: NotRequired[list[float]]
    """x1, y1, x2, y2 in the pixels of the upright original."""


class View(TypedDict):
    """An image, or one frame of a video."""

    findings: list[Finding]
    """Best first."""
    size: NotRequired[tuple[int, int]]
    frame: NotRequired[int]
    sketch: NotRequired[tuple[int, str]]
    """For drift: how many images the model's summary is of, and this one's place against it."""


class Answer(TypedDict):
    model_id: str
    views: list[View]
    error: NotRequired[str]
    captured: NotRequired[str | None]
    frame_rate: NotRequired[float | None]
