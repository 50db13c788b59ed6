"""The images on which `export` verifies and calibrates."""

import random
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import open_upright
from adaptctl.data.site import SiteRecord, list_images
from adaptctl.errors import InputError
from adaptctl.hardware import map_ahead
from adaptctl.models.folder import DetectorFolder, ModelFolder
from adaptctl.models.layout import SITE_DATA_FILE

MOST_IMAGES = 256


class Sample(NamedTuple):
    origin: str
    """`given`, `site`, `source` or `generated`."""
    paths: list[Path]
    """Readable, and in random order."""


def choose_images(
    folder: ModelFolder | DetectorFolder, given: Path | None, spare: SiteRecord | None
) -> Sample:
    """`spare` lists a site's present images, for a model whose own are gone."""
    if given:
        root, names = list_images(given)
        if not (paths := some_readable(root / name for name in names)):
            raise InputError(f"No image in {given} can be read. Give another --images.")
        return Sample("given", paths)
    file = folder.path / SITE_DATA_FILE
    for site in (SiteRecord.read(file) if file.is_file() else None, spare):
        if site and (paths := some_readable(Path(site.root, name) for name in site.paths)):
            return Sample("site", paths)
    manifest = folder.source_data()
    paths = some_readable(file.path for file in manifest.files(manifest.samples)) if manifest else []
    return Sample("source" if paths else "generated", paths)


def some_readable(paths: Iterable[Path]) -> list[Path]:
    def if_readable(path: Path) -> Path | None:
        try:
            image = open_upright(path, at_least=1)
        except UnreadableImage:
            return None
        return path if max(image.size) < 100 * min(image.size) else None  # some models refuse a sliver

    shuffled = list(paths)
    random.Random(0).shuffle(shuffled)
    return list(islice(filter(None, map_ahead(if_readable, shuffled, chunk=8)), MOST_IMAGES))
