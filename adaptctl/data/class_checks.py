"""Holding whole-image labels against their image files."""

import logging
from pathlib import Path

from adaptctl.data.files import hash_images, warn_unreadable
from adaptctl.data.formats.annotations import Annotated
from adaptctl.data.manifest import Manifest, Sample, class_key
from adaptctl.errors import InputError, name_some

MOST_WITH_SEVERAL = 0.25

log = logging.getLogger(__name__)


def checked_labels(root: Path, annotated: list[Annotated]) -> Manifest:
    by_image, missing = dict[str, Annotated](), dict[Path, str]()
    for one in _with_one_label(root, annotated):
        if one.image is None:
            missing[Path(one.written)] = f"{one.origin} names it, and it is not there"
        elif class_key((earlier := by_image.setdefault(one.image, one)).labels[0]) != class_key(
            one.labels[0]
        ):
            origins = dict.fromkeys((earlier.origin, one.origin))
            raise InputError(
                f"In {root}, {name_some(origins)} labels {one.image} as both "
                f"{earlier.labels[0]} and {one.labels[0]}. Keep one."
            )
    paths = {root / name: by_image[name] for name in sorted(by_image)}
    readable, unreadable = hash_images(list(paths), decode=True)
    unreadable = missing | unreadable
    warn_unreadable(unreadable)
    if not readable:
        raise InputError(f"No image in {root} can be read. Check that the copy is complete.")
    kept = [(paths[path], digest) for path, digest in readable]
    domains = {name: number for number, name in enumerate(sorted({one.domain for one, _ in kept}))}
    samples = [
        Sample(
            domain=domains[one.domain],
            path=one.image,
            digest=digest,
            label=one.labels[0],
            split=one.split,
            group=one.group,
        )
        for one, digest in kept
    ]
    causes = {str(path): cause for path, cause in unreadable.items()}
    return Manifest(roots=[str(root)] * len(domains), samples=samples, unreadable=causes)


def _with_one_label(root: Path, annotated: list[Annotated]) -> list[Annotated]:
    def places(some: list[Annotated]) -> str:
        return name_some(f"line {one.line} of {one.origin}" if one.line else one.written for one in some)

    blank, several = (
        [one for one in annotated if not one.labels],
        [one for one in annotated if len(one.labels) > 1],
    )
    if len(several) > MOST_WITH_SEVERAL * len(annotated):
        raise InputError(
            f"In {root}, {len(several)} images have more than one class: {places(several)}. "
            "A classifier gives each image one, so keep one."
        )
    if blank:
        log.warning("Left out %d entries with no path or no label: %s", len(blank), places(blank))
    if several:
        log.warning("Left out %d images that have more than one class: %s", len(several), places(several))
    return [one for one in annotated if len(one.labels) == 1]
