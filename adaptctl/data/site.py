"""A site: images without labels."""

import logging
import random
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt, field_validator

from adaptctl.data.boxes.formats import ANNOTATION_SUFFIXES
from adaptctl.data.files import ImageFile, find_images, hash_images
from adaptctl.data.label_table import TABLE_SUFFIXES
from adaptctl.data.manifest import MANIFEST_FILE, escapes, read_manifest
from adaptctl.errors import InputError
from adaptctl.records import Record, StoredRecord

log = logging.getLogger(__name__)


def list_images(images: Path) -> tuple[Path, list[str]]:
    """The root and the relative paths of a folder's images, a prepared data set's, or a single file."""
    if images.suffix.lower() in (*ANNOTATION_SUFFIXES, *TABLE_SUFFIXES) and images.is_file():
        raise InputError(f"{images} is no image. Give the folder of images.")
    if images.is_file():
        return images.parent, [images.name]
    if (images / MANIFEST_FILE).is_file():
        manifest = read_manifest(images / MANIFEST_FILE)
        if len(set(manifest.roots)) == 1:
            return Path(manifest.roots[0]), sorted(sample.path for sample in manifest.samples)
    return images, find_images(images)


def read_site(
    root: Path, names: list[str], most: int, seed: int, *, decode: bool = False
) -> tuple[list[ImageFile], dict[Path, str]]:
    """At most `most` distinct images, and the unreadable files with their causes.

    They are ordered by content, so that file and folder names, which often are labels, cannot leak.
    """
    if len(names) > most:
        log.info("The site has %d images; adapting on a random %d (adapt.max_images).", len(names), most)
        names = random.Random(seed).sample(names, most)
    readable, unreadable = hash_images([root / name for name in names], decode=decode)
    by_content = {file.digest: file for file in readable}
    return [by_content[digest] for digest in sorted(by_content)], unreadable


class Disagreement(Record):
    path: str
    incumbent: str
    candidate: str


class SpotCheck(Record):
    """A random sample of the scenes on which the candidate and the incumbent disagree."""

    scenes: PositiveInt
    changed_scenes: NonNegativeInt
    sample: list[Disagreement]


class SiteRecord(StoredRecord):
    """Where the images were that a model was adapted on."""

    root: str
    paths: list[str]
    spot_check: SpotCheck

    @field_validator("paths")
    @classmethod
    def _stay_in_root(cls, paths: list[str]) -> list[str]:
        if outside := next(filter(escapes, paths), None):
            raise ValueError(f"{outside} lies outside the site's folder")
        return paths
