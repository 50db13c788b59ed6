"""The images on which `export` verifies and calibrates."""

import random
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from adaptctl.artifacts.folder import AnyFolder
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import open_upright
from adaptctl.data.site import SiteRecord, list_images
from adaptctl.errors import InputError
from adaptctl.hardware import map_ahead


class Sample(NamedTuple):
    origin: str
    """`given`, `site`, `source` or `generated`."""
    paths: list[Path]
    """Readable, and in random order."""


def choose_images(folder: AnyFolder, given: Path | None, spare: SiteRecord | None, most: int) -> Sample:
    """`spare` lists a site's present images, for a model whose own are gone."""
    if given:
        root, names = list_images(given)
        if not (paths := some_readable(_mixed(root / name for name in names), most)):
            raise InputError(f"No image in {given} can be read. Give another --images.")
        return Sample("given", paths)
    for site in filter(None, (folder.site_record(), spare)):
        # Drift is measured against the first, so one pass serves that too.
        names = list(dict.fromkeys([*site.digests, *_mixed(site.paths)]))
        if paths := some_readable((Path(site.root, name) for name in names), most):
            return Sample("site", paths)
    manifest = folder.source_data()
    paths = (
        some_readable(_mixed(file.path for file in manifest.files(manifest.samples)), most)
        if manifest
        else []
    )
    return Sample("source" if paths else "generated", paths)


def _mixed[Item](items: Iterable[Item]) -> list[Item]:
    mixed = list(items)
    random.Random(0).shuffle(mixed)
    return mixed


def some_readable(paths: Iterable[Path], most: int) -> list[Path]:
    def if_readable(path: Path) -> Path | None:
        try:
            image = open_upright(path, at_least=1)
        except UnreadableImage:
            return None
        return path if max(image.size) < 100 * min(image.size) else None  # some models refuse a sliver

    return list(islice(filter(None, map_ahead(if_readable, paths, chunk=2)), most))


def generate_images(folder: Path, count: int) -> list[Path]:
    """Smooth random colours in assorted sizes, for a model whose own images are not at hand."""
    random = np.random.default_rng(0)
    paths = [folder / f"generated-{index}.jpg" for index in range(count)]
    for cells, path in enumerate(paths, start=1):
        coarse = Image.fromarray(random.integers(0, 256, (cells, cells, 3), dtype=np.uint8))
        width, height = random.integers(40, 700, 2).tolist()
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(path)
    return paths
