"""The one path from an image file to pixels, for every stage."""

import stat
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pydantic import PositiveFloat

from adaptctl.errors import InputError
from adaptctl.records import Record
from adaptctl.settings.schema import Interpolation, Side

Pixels = NDArray[np.uint8]
Vector = NDArray[np.float32]
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
Picture = Path | Image.Image
"""A file, or a video's frame."""
MAX_PIXELS = 150_000_000

# Pillow warns from 89 million pixels on, which some phones pass. The limit here is checked in `decode`.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")


class UnreadableImage(InputError):
    def __init__(self, path: Picture, cause: str) -> None:
        super().__init__(f"{path} cannot be read: {cause}. Restore or remove it.")
        self.cause = cause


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


class Decoded(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """The width and height of the upright original."""
    orientation: int
    """EXIF's. 1 is upright as stored, and 5 to 8 swap width and height."""


def open_upright(path: Picture, at_least: int | None = None) -> Image.Image:
    return decode(path, at_least).image


def decode(path: Picture, at_least: int | None = None) -> Decoded:
    """Decode to 8-bit RGB, turned as EXIF says. `at_least` allows a JPEG to shrink down to that side."""
    if isinstance(path, Image.Image):
        return Decoded(path, path.size, 1)
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # reading a pipe would never end
            raise ValueError("not a regular file")
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            stored = image.size
            shrunk = at_least and image.draft("RGB", (at_least, at_least))
            ImageOps.exif_transpose(image, in_place=True)
            size = image.size if not shrunk else stored[::-1] if orientation in (5, 6, 7, 8) else stored
            return Decoded(_to_rgb(image), size, orientation if orientation in range(1, 9) else 1)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, f"empty, or not one of {', '.join(FORMATS)}") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        raise UnreadableImage(path, getattr(error, "strerror", None) or str(error)) from error


class Capture(NamedTuple):
    time: datetime
    """By the camera's clock."""
    camera: str


def capture_of(path: Path) -> Capture | None:
    """From EXIF, without decoding. None where it gives no time."""
    try:
        with Image.open(path, formats=("JPEG", "TIFF", "WEBP")) as image:
            tags, base = image.getexif(), ExifTags.Base
            details = tags.get_ifd(ExifTags.IFD.Exif)
            camera = (tags.get(base.Make), tags.get(base.Model), details.get(base.BodySerialNumber))
            stamp = details[base.DateTimeOriginal].strip("\0 ")
            return Capture(datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S"), repr(camera))
    except Exception:  # as in `decode`
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Thermal frames use a narrow band of their range; Pillow's own conversion clips it to white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        stretched = (values - values.min()) * (255 / (np.ptp(values) or 1))
        image = Image.fromarray(stretched.round().astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def load_pixels(path: Picture, preprocessing: Preprocessing, side: int | None = None) -> Pixels:
    """The central `side` x `side` x 3 of the resized image; by default, what the model takes."""
    resize, side = preprocessing.resize, side or preprocessing.size
    image = open_upright(path, resize if preprocessing.reduced_decoding else None)
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    width = height = resize
    if preprocessing.keep_aspect:
        # Rounded as torchvision does, so that an imported model sees the pixels it was trained on.
        width, height = (resize * length // min(image.size) for length in image.size)
        if max(width, height) > 100 * resize:
            raise UnreadableImage(path, "one side is over 100 times the other")
    left, top = round((width - side) / 2), round((height - side) / 2)
    return np.asarray(image.resize((width, height), resampling))[top : top + side, left : left + side]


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
