"""The one path from an image file to pixels, for every stage."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, PositiveFloat

from adaptctl.data.decoding import Decoded, OpenImage, UnreadableImage, explaining_faults
from adaptctl.data.stretching import RecordedStretch, Stretch
from adaptctl.records import Record
from adaptctl.settings.values import Interpolation, Side

Pixels = NDArray[np.uint8]
Vector = NDArray[np.float32]
Picture = Path | Image.Image
"""A file, or a frame of a video or page of a file."""


class Preprocessing(Record):
    """How a model wants its pixels. `mean`, `std` and `grey` are applied inside the model."""

    size: Side
    resize: Side
    keep_aspect: bool
    interpolation: Interpolation
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    grey: bool = False
    reduced_decoding: bool = True
    """Let JPEG decode at a half, a quarter or an eighth of its size, while that is at least `resize`."""
    stretch: RecordedStretch = "min-max"
    width: Annotated[Side | None, Field(exclude_if=lambda width: width is None)] = None
    """Only for a model whose input is not square. `size` and `resize` are then heights."""
    crop_rounds_down: Annotated[bool, Field(exclude_if=lambda down: not down)] = False
    """As Hugging Face's processors do with an odd margin. torchvision and timm round it to the even side."""

    def shape(self, height: int | None = None) -> tuple[int, int]:
        """The height and width that the model takes, or the same proportions at another height."""
        height = height or self.size
        return height, height * (self.width or self.size) // self.size


def open_upright(path: Picture, at_least: int | None = None, stretch: Stretch = "robust") -> Image.Image:
    return decode(path, at_least, stretch).image


def decode(path: Picture, at_least: int | None = None, stretch: Stretch = "robust") -> Decoded:
    """Decode to 8-bit RGB, turned as EXIF says. `at_least` allows a JPEG to shrink down to that side."""
    if isinstance(path, Image.Image):
        return Decoded(path, path.size, 1)
    with explaining_faults(path), OpenImage(path) as opened:
        return opened.decoded(at_least, stretch)


def load_pixels(path: Picture, preprocessing: Preprocessing, side: int | None = None) -> Pixels:
    """The centre of the resized image, `side` high; by default, what the model takes."""
    height, width = preprocessing.shape(preprocessing.resize)
    longer = max(height, width)
    image = open_upright(path, longer if preprocessing.reduced_decoding else None, preprocessing.stretch)
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    if preprocessing.keep_aspect:
        # Rounded as torchvision does, so that an imported model sees the pixels it was trained on.
        width, height = (
            max(width, height * image.width // image.height),
            max(height, width * image.height // image.width),
        )
        if max(width, height) > 100 * longer:
            raise UnreadableImage(path, "one side is over 100 times the other")
    rows, columns = preprocessing.shape(side)
    whole = math.floor if preprocessing.crop_rounds_down else round
    left, top = whole((width - columns) / 2), whole((height - rows) / 2)
    return np.asarray(image.resize((width, height), resampling))[top : top + rows, left : left + columns]


def try_load_pixels(path: Picture, preprocessing: Preprocessing) -> Pixels | UnreadableImage:
    try:
        return load_pixels(path, preprocessing)
    except UnreadableImage as error:
        return error


def run_readable(
    model: Callable[[Pixels], Vector], loaded: Sequence[Pixels | UnreadableImage]
) -> list[Vector | UnreadableImage]:
    """Run the readable images as one batch. The others keep their places."""
    readable = [pixels for pixels in loaded if isinstance(pixels, np.ndarray)]
    vectors = iter(model(np.stack(readable)) if readable else ())
    return [item if isinstance(item, UnreadableImage) else next(vectors) for item in loaded]


def all_readable[Result](results: Iterable[Result | UnreadableImage]) -> list[Result]:
    readable = []
    for result in results:
        if isinstance(result, UnreadableImage):
            raise result
        readable.append(result)
    return readable
