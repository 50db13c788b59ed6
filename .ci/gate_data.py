"""Writes the gate's images. As BMP, whose bytes, and so their fingerprint, do not depend on a compressor."""

import shutil
from pathlib import Path

from PIL import Image

from adaptctl.data.demo_digits import write_demo_images

folder = Path(__file__).with_name("data")
shutil.rmtree(folder, ignore_errors=True)
write_demo_images(folder / "source", folder / "site")
for file in list(folder.rglob("*.png")):
    with Image.open(file) as image:
        image.save(file.with_suffix(".bmp"))
    file.unlink()
