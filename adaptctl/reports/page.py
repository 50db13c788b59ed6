"""What the reports of both tasks are made of."""

import base64
import functools
import io
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jinja2
from PIL import Image

from adaptctl.artifacts.description import TITLES, Description
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import open_upright
from adaptctl.data.site import SpotCheck
from adaptctl.outputs import replacing
from adaptctl.runtime.drawing import class_colour

VERSION_1_NOTE = " A later <code>decide</code> is recorded in <code>model.json</code>, not on this page."


class Figure(NamedTuple):
    title: str
    value: str
    note: str


def write_page(file: Path, template: str, description: Description, **values: object) -> None:
    """A site's report."""
    render_page(file, template, **_standing(description), **values)


def restate_verdict(file: Path, description: Description, spot_check: SpotCheck) -> None:
    """Bring a report up to date with a later decision. The rest of it needs the site's images."""
    section, verdict = (
        _render("verdict.html", **_standing(description), spot_check=spot_check),
        description.lineage[-1].verdict,
    )
    page = re.sub(
        r'(?s)<section id="verdict".*?</section>', lambda _: section, file.read_text("utf-8"), count=1
    )
    page = re.sub(r": [\w-]+</title>", f": {verdict}</title>", page, count=1)
    with replacing(file) as draft:
        draft.write_text(page.replace(VERSION_1_NOTE, ""), encoding="utf-8", errors="backslashreplace")


def _standing(description: Description) -> dict[str, object]:
    return {
        "stage": description.lineage[-1],
        "adapted": description.adaptation,
        "deployed": description.deployed,
        "deployed_before": TITLES[description.deployed_before],
    }


def render_page(file: Path, template: str, **values: object) -> None:
    file.write_text(_render(template, **values), encoding="utf-8", errors="backslashreplace")


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("adaptctl.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["colour"] = class_colour
    environment.filters["link"] = lambda path: quote(os.fsencode(path.as_posix()))
    return environment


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
