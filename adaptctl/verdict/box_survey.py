"""What a detector finds in a sample of a site's images, and whether it finds it again in another view."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps

from adaptctl.data.frames import Frame
from adaptctl.runtime.detector import CONFIDENT, Found
from adaptctl.runtime.matching import overlaps, partner_scores

MOST_IMAGES = 120
FEWEST_IMAGES = 60
"""However large they are."""
MOST_PIXELS = 20_000_000
OTHER_ZOOM = 0.8
SAME_PLACE = 0.8
RECURRING_SHARE = 0.3
RECURRING_IMAGES = 5


class Detecting(Protocol):
    def frames(self, paths: Sequence[Path], title: str) -> Iterator[Frame]: ...

    def detect_frame(self, frame: Frame) -> Found: ...


@dataclass(frozen=True)
class BoxSurvey:
    paths: list[Path]
    plain: list[Found]
    altered: list[Found]
    """From a mirrored, smaller and darker view, moved back to where they are in the plain one."""

    @cached_property
    def confident(self) -> list[Found]:
        return [found.at_least(CONFIDENT) for found in self.plain]

    def counts(self, classes: int) -> NDArray[np.int64]:
        return np.bincount(np.concatenate([found.labels for found in self.confident]), minlength=classes)

    def steady(self, count: int) -> list[Found]:
        """Those of the `count` best boxes that are among the `count` best of the other view too.

        By rank, not by score: self-training raises every score, right or wrong.
        """
        pairs = zip(best(self.plain, count), best(self.altered, count), strict=True)
        return [plain.where(partner_scores(plain, altered) > 0) for plain, altered in pairs]

    @cached_property
    def recurring(self) -> list[Found]:
        """The confident boxes that stand in one place in many images, as a stump does."""
        boxes_xyxy, scores, labels = (
            np.concatenate([found[part] for found in self.confident]) for part in range(3)
        )
        everything = Found(boxes_xyxy, scores, labels, (0, 0))
        seen = sum(
            (overlaps(everything, found) >= SAME_PLACE).any(axis=1).astype(int) for found in self.confident
        )
        recurs = np.asarray(seen) >= max(RECURRING_IMAGES, RECURRING_SHARE * len(self.paths))
        by_image = np.split(recurs, np.cumsum([len(found.scores) for found in self.confident])[:-1])
        return list(map(Found.where, self.confident, by_image, strict=True))

    def differs_from(self, other: BoxSurvey) -> list[bool]:
        """For each image, whether one is confident of an object and the other is not."""
        return [
            not (partner_scores(one, two).all() and partner_scores(two, one).all())
            for one, two in zip(self.confident, other.confident, strict=True)
        ]


def best(found: Sequence[Found], count: int) -> list[Found]:
    """The `count` boxes with the highest scores in all the images together."""
    scores = np.sort(np.concatenate([one.scores for one in found]))[::-1][:count]
    return [one.at_least(scores[-1] if len(scores) else np.inf) for one in found]


def total(found: Sequence[Found]) -> int:
    return sum(len(one.scores) for one in found)


def survey_boxes(detector: Detecting, paths: Sequence[Path], seed: int) -> BoxSurvey:
    """The same `paths` and `seed` give every model the same sample."""
    sample = random.Random(seed).sample(paths, min(len(paths), MOST_IMAGES))
    plain, altered, pixels = [], [], 0
    for frame in detector.frames(sample, "Looking at the site"):
        plain.append(detector.detect_frame(frame))
        found = detector.detect_frame(_other_view(frame))
        altered.append(found._replace(boxes_xyxy=_mirrored(found)))
        pixels += frame.pixels.size // 3
        if pixels > MOST_PIXELS and len(plain) >= FEWEST_IMAGES:
            break
    return BoxSurvey(sample[: len(plain)], plain, altered)


def _other_view(frame: Frame) -> Frame:
    image = ImageOps.mirror(Image.fromarray(frame.pixels))
    image = image.resize((max(1, round(OTHER_ZOOM * image.width)), max(1, round(OTHER_ZOOM * image.height))))
    return Frame(np.array(ImageEnhance.Brightness(image).enhance(0.8)), frame.original)


def _mirrored(found: Found) -> NDArray[np.float32]:
    x1, y1, x2, y2 = found.boxes_xyxy.T
    return np.stack([found.size[0] - x2, y1, found.size[0] - x1, y2], axis=1)
