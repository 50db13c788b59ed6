"""A whole image at the scale that a detector works at, for every stage."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from pydantic import Field, PositiveFloat

from adaptctl.data.images import Picture, Pixels, decode
from adaptctl.data.stretching import RecordedStretch
from adaptctl.records import Record
from adaptctl.settings.values import Side


class Framing(Record):
    """How a detector wants its pixels. `mean` and `std` are applied inside the model."""

    size: Side
    """The shorter side."""
    max_size: int = Field(ge=8, le=8192)
    """The longer side at most."""
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    antialias: bool = True
    """Without it, images are decoded whole and resized as torchvision's detectors do it."""
    stretch: RecordedStretch = "min-max"

    def shape(self) -> tuple[int, int]:
        """The height and width of a square frame."""
        return self.size, self.size

    def scale(self, width: int, height: int) -> float:
        return min(self.size / min(width, height), self.max_size / max(width, height))


class Frame(NamedTuple):
    pixels: Pixels
    """[height, width, 3]."""
    original: tuple[int, int]
    """The width and height of the upright file."""

    @property
    def box_scale(self) -> np.typing.NDArray[np.float32]:
        """Multiplies x1, y1, x2, y2 of the original into those of `pixels`."""
        height, width = self.pixels.shape[:2]
        return np.tile(np.array([width / self.original[0], height / self.original[1]], np.float32), 2)


def load_frame(path: Picture, framing: Framing) -> Frame:
    image, original, _ = decode(path, framing.size if framing.antialias else None, framing.stretch)
    scale = framing.scale(*original)
    width, height = (max(1, int(side * scale + 1e-6)) for side in original)
    if framing.antialias:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    else:
        image = image.transform(
            (width, height), Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR
        )
    return Frame(np.array(image), original)
