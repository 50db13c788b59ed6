"""What the reports of both tasks are made of."""

import base64
import io
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jinja2
from PIL import Image

from adaptctl.data.images import UnreadableImage, open_upright
from adaptctl.runtime.description import Description
from adaptctl.runtime.drawing import class_colour


class Figure(NamedTuple):
    title: str
    value: str
    note: str


def write_page(file: Path, template: str, description: Description, **values: object) -> None:
    """A site's report."""
    render_page(
        file,
        template,
        stage=description.lineage[-1],
        deployed=description.deployed,
        incumbent=description.incumbent,
        **values,
    )


def render_page(file: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("adaptctl.evaluation", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["colour"] = class_colour
    environment.filters["link"] = lambda path: quote(os.fsencode(path.as_posix()))
    page = environment.get_template(template).render(**values)
    file.write_text(page, encoding="utf-8", errors="backslashreplace")


def small_image(path: Path, side: int) -> Image.Image | None:
    try:
        image = open_upright(path, side)
    except UnreadableImage:  # it went away during the run, which should not cost the model
        return None
    image.thumbnail((side, side))
    image.info.clear()  # a camera's comment would otherwise be copied
    return image


def jpeg_base64(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80)
    return base64.b64encode(encoded.getvalue()).decode()
