"""When a picture was taken, and by which camera."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from adaptctl.data.decoding import ODD_JPEG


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
    except Exception:  # Pillow raises many types on damaged tags
        return None
