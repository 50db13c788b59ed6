"""What a model says of one file. These are plain JSON, since a ledger stores them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from adaptctl.errors import InputError, unknown_name

log = logging.getLogger(__name__)


class Finding(TypedDict):
    label: str
    score: float
    box: NotRequired[list[float]]
    """x1, y1, x2, y2 in the pixels of the upright original."""


class View(TypedDict):
    """An image, one page of it, or one frame of a video."""

    findings: list[Finding]
    """Best first."""
    size: NotRequired[tuple[int, int]]
    frame: NotRequired[int]
    sketch: NotRequired[tuple[int, str]]
    """For drift: how many images the model's summary is of, and this one's place against it."""
    centre_error: NotRequired[float]
    """That summary's."""


class Answer(TypedDict):
    model_id: str
    views: list[View]
    error: NotRequired[str]
    captured: NotRequired[str | None]
    frame_rate: NotRequired[float | None]
    bad_frames: NotRequired[int]
    unread_pages: NotRequired[int]


def reporting_gaps(answers: Iterable[tuple[str, Answer]]) -> Iterator[tuple[str, Answer]]:
    """Passes them on, and then says what was not read of files that have an answer."""
    frames = pages = 0
    video = paged = ""
    for name, answer in answers:
        if "bad_frames" in answer:
            frames, video = frames + answer["bad_frames"], video or name
        if "unread_pages" in answer:
            pages, paged = pages + answer["unread_pages"], paged or name
        yield name, answer
    if frames:
        log.warning("Left out %d frames that cannot be decoded, as in %s.", frames, video)
    if pages:
        log.warning("Left out %d further pages, as of %s. --every 1 answers every page.", pages, paged)


EXTRA_COLUMNS = ("site", "model_id", "captured")


@dataclass(frozen=True)
class AnswerOptions:
    """What to report of each file."""

    top_k: int = 1
    min_score: float = 0.0
    every: int | None = None
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.top_k < 1 or (self.every is not None and self.every < 1):
            raise InputError("--top-k and --every must be 1 or more.")
        for name in self.columns:
            if name not in EXTRA_COLUMNS:
                raise unknown_name("column", name, EXTRA_COLUMNS)
