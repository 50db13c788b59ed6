"""Image files through Pillow: which formats, which page, which way up, and in how many bits."""

import ctypes
import logging
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageSequence, JpegImagePlugin, UnidentifiedImageError, _imaging
from pillow_heif import register_heif_opener

from adaptctl.data.stretching import Stretch, colour_bytes, grey_bytes
from adaptctl.errors import InputError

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


class UnreadableImage(InputError):
    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"{path} cannot be read: {cause}. Restore or remove it.")
        self.cause = cause


class Decoded(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """The width and height of the upright original."""
    orientation: int
    """EXIF's. 1 is upright as stored, and 5 to 8 swap width and height."""


@contextmanager
def explaining_faults(file: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnreadableImage(file, f"over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(file, "empty, damaged, or in no format that adaptctl reads") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data
        raise UnreadableImage(file, getattr(error, "strerror", None) or str(error)) from error


class OpenImage(ExitStack):
    """A file, at its first page that is no preview."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        if not stat.S_ISREG(file.stat().st_mode):  # reading a pipe would never end
            raise ValueError("not a regular file")
        self._file = file
        self._twin: ImageFile.ImageFile | None = None

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._image = self._open()
            if _is_preview(self._image):
                self._image.seek(next(_places(self._image), 0))
            on_failure.pop_all()
        return self

    def _open(self) -> ImageFile.ImageFile:
        return self.enter_context(Image.open(self._file, formats=(*FORMATS, ODD_JPEG)))

    def pages(self) -> Iterator[int]:
        """Turns to each in order."""
        return _places(self._image)

    def decoded(self, at_least: int | None, stretch: Stretch) -> Decoded:
        image = self._image
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        low_bytes = self._low_bytes() if stretch == "robust" else None
        orientation = _orientation(image)
        # Pillow turns a TIFF by itself, and gives its upright size.
        turn = None if image.format == "TIFF" else TURNS.get(orientation)
        size = image.size[::-1] if turn is not None and orientation >= 5 else image.size
        if at_least and image.format in ("JPEG", "MPO"):
            image.draft("RGB", (at_least, at_least))
        rgb = _to_rgb(image, low_bytes, stretch)
        return Decoded(rgb if turn is None else rgb.transpose(turn), size, orientation)

    def _low_bytes(self) -> NDArray[np.uint8] | None:
        """Of 16-bit colour, Pillow keeps the high bytes. With the byte order swapped, it gives the others."""
        if self._image.format not in ("PNG", "TIFF") or not self._image.tile:
            return None
        arguments = self._image.tile[0].args
        if not (
            swapped := SWAPPED_BYTES.get(arguments[0] if isinstance(arguments, tuple) else arguments or "")
        ):
            return None
        self._twin = self._twin or self._open()
        self._twin.seek(self._image.tell())
        self._twin.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in self._twin.tile
        ]
        return np.asarray(self._twin)[..., :3]


def count_pages(file: Path) -> int:
    """Up to any damage, whose cause decoding gives."""
    count = 0
    if file.name.lower().endswith(PAGED_SUFFIXES):
        with suppress(Exception), OpenImage(file) as opened:
            for _ in opened.pages():
                count += 1
    return max(count, 1)


def read_pages(file: Path, every: int, stretch: Stretch) -> Iterator[Image.Image]:
    """Page 0 and every `every`-th after it, in one pass."""
    with explaining_faults(file), OpenImage(file) as opened:
        for number, _ in enumerate(opened.pages()):
            if number % every == 0:
                yield opened.decoded(None, stretch).image


def _places(image: Image.Image) -> Iterator[int]:
    return (place for place, page in enumerate(ImageSequence.Iterator(image)) if not _is_preview(page))


def _is_preview(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType) in PREVIEW_SUBFILES


def _orientation(image: Image.Image) -> int:
    """Only this tag is read. Pillow's own turning writes all tags back, and fails on an odd one."""
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = int(stated[0] if isinstance(stated, tuple | bytes) else stated)
    except Exception:  # as in `explaining_faults`
        return 1
    return orientation if orientation in TURNS else 1


def _to_rgb(image: Image.Image, low_bytes: NDArray[np.uint8] | None, stretch: Stretch) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(grey_bytes(np.asarray(image), stretch))
    elif low_bytes is not None:
        pixels = np.array(image)
        pixels[..., :3] = colour_bytes(pixels[..., :3].astype(np.uint16) << 8 | low_bytes)
        image = Image.fromarray(pixels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
