"""The one path from an image file to pixels, for every stage."""

import ctypes
import logging
import stat
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageSequence, JpegImagePlugin, UnidentifiedImageError, _imaging
from pillow_heif import register_heif_opener
from pydantic import PositiveFloat

from adaptctl.data.stretching import RecordedStretch, Stretch, colour_bytes, grey_bytes
from adaptctl.errors import InputError
from adaptctl.records import Record
from adaptctl.settings.schema import Interpolation, Side

Pixels = NDArray[np.uint8]
Vector = NDArray[np.float32]
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "HEIF")
PAGED_SUFFIXES = (".tif", ".tiff", ".gif")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", *PAGED_SUFFIXES),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif", ".hif"),
)
MAX_PIXELS = 150_000_000
PREVIEW_SUBFILES = (1, 3, 4, 5)
"""TIFF's marks for a smaller copy and for a transparency mask."""
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SWAPPED_BYTES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if sys.byteorder == "little" else "L"))
}


class _JpegWithOddResolution(JpegImagePlugin.JpegImageFile):
    """Pillow reads that tag as it opens a JPEG, and takes the file for none if the tag is empty."""

    def _read_dpi_from_exif(self) -> None:
        pass


Image.register_open(
    ODD_JPEG := "ADAPTCTL-JPEG", _JpegWithOddResolution, lambda start: start[:2] == b"\xff\xd8"
)
register_heif_opener()
# They name no file, and say only that a tag is odd or an image large. What cannot be read is reported here.
warnings.filterwarnings("ignore", module=r"PIL\.")
logging.getLogger("PIL").addHandler(logging.NullHandler())
with suppress(AttributeError, OSError):  # libtiff prints by itself, and Windows does not export this
    ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)


class Page(NamedTuple):
    file: Path
    place: int


Picture = Path | Page | Image.Image
"""A file, one of its pages, or a video's frame."""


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
    stretch: RecordedStretch = "min-max"


class Decoded(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """The width and height of the upright original."""
    orientation: int
    """EXIF's. 1 is upright as stored, and 5 to 8 swap width and height."""


def open_upright(path: Picture, at_least: int | None = None, stretch: Stretch = "robust") -> Image.Image:
    return decode(path, at_least, stretch).image


def decode(path: Picture, at_least: int | None = None, stretch: Stretch = "robust") -> Decoded:
    """Decode to 8-bit RGB, turned as EXIF says. `at_least` allows a JPEG to shrink down to that side."""
    if isinstance(path, Image.Image):
        return Decoded(path, path.size, 1)
    try:
        with _opened(path) as image:
            low_bytes = _low_bytes(path, image) if stretch == "robust" else None
            orientation = _orientation(image)
            # Pillow turns a TIFF by itself, and gives its upright size.
            turn = None if image.format == "TIFF" else TURNS.get(orientation)
            size = image.size[::-1] if turn is not None and orientation >= 5 else image.size
            if at_least and image.format in ("JPEG", "MPO"):
                image.draft("RGB", (at_least, at_least))
            rgb = _to_rgb(image, low_bytes, stretch)
            return Decoded(rgb if turn is None else rgb.transpose(turn), size, orientation)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, f"empty, damaged, or not one of {', '.join(FORMATS)}") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        raise UnreadableImage(path, getattr(error, "strerror", None) or str(error)) from error


@contextmanager
def _opened(picture: Path | Page) -> Iterator[ImageFile.ImageFile]:
    file, page = picture if isinstance(picture, Page) else (picture, 0)
    if not stat.S_ISREG(file.stat().st_mode):  # reading a pipe would never end
        raise ValueError("not a regular file")
    with Image.open(file, formats=(*FORMATS, ODD_JPEG)) as image:
        if page:
            image.seek(page)
        elif _is_preview(image):
            image.seek(next(_pages(image), 0))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


def pages_of(file: Path) -> list[Page]:
    """Of a TIFF or GIF file that has several pictures, and otherwise none."""
    if not file.name.lower().endswith(PAGED_SUFFIXES):
        return []
    places = []
    with suppress(Exception), _opened(file) as image:  # `decode` gives the cause
        for place in _pages(image):
            places.append(place)
    return [Page(file, place) for place in places] if len(places) > 1 else []


def _pages(image: Image.Image) -> Iterator[int]:
    return (place for place, page in enumerate(ImageSequence.Iterator(image)) if not _is_preview(page))


def _is_preview(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType) in PREVIEW_SUBFILES


def _orientation(image: Image.Image) -> int:
    """Only this tag is read. Pillow's own turning writes all tags back, and fails on an odd one."""
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = int(stated[0] if isinstance(stated, tuple | bytes) else stated)
    except Exception:  # as in `decode`
        return 1
    return orientation if orientation in TURNS else 1


def _low_bytes(path: Path | Page, image: ImageFile.ImageFile) -> Pixels | None:
    """Of 16-bit colour, Pillow keeps the high bytes. With the byte order swapped, it gives the others."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return None
    arguments = image.tile[0].args
    if not (swapped := SWAPPED_BYTES.get(arguments[0] if isinstance(arguments, tuple) else arguments or "")):
        return None
    with _opened(path) as again:
        again.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in again.tile
        ]
        return np.asarray(again)[..., :3]


class Capture(NamedTuple):
    time: datetime
    """By the camera's clock."""
    camera: str


def capture_of(path: Path) -> Capture | None:
    """From EXIF, without decoding. None where it gives no time."""
    try:
        with Image.open(path, formats=("JPEG", "TIFF", "WEBP", "AVIF", "HEIF", ODD_JPEG)) as image:
            tags, base = image.getexif(), ExifTags.Base
            details = tags.get_ifd(ExifTags.IFD.Exif)
            camera = (tags.get(base.Make), tags.get(base.Model), details.get(base.BodySerialNumber))
            stamp = details[base.DateTimeOriginal].strip("\0 ")
            return Capture(datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S"), repr(camera))
    except Exception:  # as in `decode`
        return None


def _to_rgb(image: Image.Image, low_bytes: Pixels | None, stretch: Stretch) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(grey_bytes(np.asarray(image), stretch))
    elif low_bytes is not None:
        pixels = np.array(image)
        pixels[..., :3] = colour_bytes(pixels[..., :3].astype(np.uint16) << 8 | low_bytes)
        image = Image.fromarray(pixels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def load_pixels(path: Picture, preprocessing: Preprocessing, side: int | None = None) -> Pixels:
    """The central `side` x `side` x 3 of the resized image; by default, what the model takes."""
    resize, side = preprocessing.resize, side or preprocessing.size
    image = open_upright(path, resize if preprocessing.reduced_decoding else None, preprocessing.stretch)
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
