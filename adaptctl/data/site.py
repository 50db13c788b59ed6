"""A site: images without labels."""

import logging
import random
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from adaptctl.data.files import ImageFile, find_images, hash_images, warn_of_pages, warn_unreadable
from adaptctl.data.manifest import MANIFEST_FILE, escapes, is_prepared, read_manifest
from adaptctl.data.text_files import ANNOTATION_SUFFIXES
from adaptctl.errors import InputError
from adaptctl.records import Record, StoredRecord

MOST_SUMMARISED = 256

log = logging.getLogger(__name__)


def list_images(images: Path) -> tuple[Path, list[str]]:
    """The root and the relative paths of a folder's images, a prepared data set's, or a single file."""
    if images.suffix.lower() in ANNOTATION_SUFFIXES and images.is_file():
        raise InputError(f"{images} is no image. Give the folder of images.")
    if images.is_file():
        return images.parent, [images.name]
    if is_prepared(images):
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
    warn_of_pages(file.path for file in readable)
    by_content = {file.digest: file for file in readable}
    return [by_content[digest] for digest in sorted(by_content)], unreadable


class Disagreement(Record):
    path: str
    incumbent: str
    candidate: str
    sha256: str | None = None
    label: str | None = None
    """What a person had already said of this image when the sample was drawn."""


class SpotCheck(Record):
    """A random sample of the scenes on which the candidate and the deployed model disagree."""

    scenes: PositiveInt
    changed_scenes: NonNegativeInt
    sample: list[Disagreement]
    id: str | None = None
    """In each row of its CSV, so that an older one is known."""


class SiteRecord(StoredRecord):
    """Where the images were that a model was adapted on."""

    root: str
    paths: list[str]
    spot_check: SpotCheck
    digests: dict[str, str] = Field(default_factory=dict)
    """Of a random sample of `paths`, against which the candidate's drift is measured."""
    current_source: str | None = None
    """The id of the source model that the `current` weights are, or were adapted from."""

    @classmethod
    def of(cls, root: Path, files: Sequence[ImageFile], spot_check: SpotCheck) -> Self:
        paths = [file.path.relative_to(root).as_posix() for file in files]
        sample = {file.path.relative_to(root).as_posix(): file.digest for file in summarised(files)}
        return cls(root=str(root.resolve()), paths=paths, spot_check=spot_check, digests=sample)

    def abridged(self) -> Self:
        """Enough to find the sample again, in a size that does not grow with the site."""
        paths = list(self.digests) or self.paths[:MOST_SUMMARISED]
        return self.replace(paths=paths, spot_check=self.spot_check.replace(sample=[]))

    def sample_files(self) -> list[ImageFile]:
        if not self.digests:  # version 1 kept none, so the images are taken as they are now
            paths = [Path(self.root, name) for name in self.paths[:MOST_SUMMARISED]]
            return hash_images(paths, decode=True)[0]
        return [ImageFile(Path(self.root, name), digest) for name, digest in self.digests.items()]

    @field_validator("paths", "digests")
    @classmethod
    def _stay_in_root(cls, paths: Collection[str]) -> Collection[str]:
        if outside := next(filter(escapes, paths), None):
            raise ValueError(f"{outside} lies outside the site's folder")
        return paths


class Site(NamedTuple):
    given: Path
    root: Path
    files: list[ImageFile]


def summarised(files: Iterable[ImageFile]) -> list[ImageFile]:
    """A random sample, which names and places do not change."""
    return sorted(files, key=lambda file: file.digest)[:MOST_SUMMARISED]


def sample_site(site: Path, most: int, seed: int, *, decode: bool) -> Site:
    root, names = list_images(site)
    files, unreadable = read_site(root, names, most, seed, decode=decode)
    warn_unreadable(unreadable)
    require_two(site, files)
    return Site(site, root, files)


def require_two(root: Path, files: list[ImageFile]) -> None:
    if len(files) < 2:
        raise InputError(
            f"{root} has fewer than two distinct, readable images. Collect more; a few hundred work best."
        )
