"""What `predict` is given: a folder, a list of files, a prepared data set, or one image or video."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.files import IMAGE_SUFFIXES, walk_files
from adaptctl.data.manifest import MANIFEST_FILE
from adaptctl.data.video import is_video
from adaptctl.errors import InputError

LIST_SUFFIXES = (".txt", ".lst")
log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    root: Path
    names: Iterable[str]
    """Read lazily, so that a card of any size takes no memory."""
    in_order: bool
    """Whether their order counts. Otherwise it is that of the paths."""


def list_inputs(images: Path, *, videos: bool) -> Inputs:
    """`videos` says whether those in a folder count."""
    if images.is_dir() and not (images / MANIFEST_FILE).is_file():
        return Inputs(images, _in_folder(images, videos), False)
    if images.suffix.lower() in LIST_SUFFIXES and images.is_file():
        names = _in_list(images)
        first = next(names, None)
        if first is None:
            raise InputError(f"{images} lists no file. Write one path a line.")
        # As `find photos > lists/today.txt` writes them, paths start from the current folder.
        from_here = Path(first).exists() and not (images.parent / first).exists()
        return Inputs(Path() if from_here else images.parent, chain([first], names), True)
    if images.is_file() and (images.name.lower().endswith(IMAGE_SUFFIXES) or is_video(images.name)):
        return Inputs(images.parent, [images.name], False)
    from adaptctl.data.site import list_images  # it loads every reader of annotations

    return Inputs(*list_images(images), False)


def _in_folder(folder: Path, videos: bool) -> Iterator[str]:
    passed_over = 0
    for name in walk_files(folder):
        if name.lower().endswith(IMAGE_SUFFIXES) or (videos and is_video(name)):
            yield name
        else:
            passed_over += is_video(name)
    if passed_over:
        log.warning("Left out %d videos in %s. --every N takes each N-th frame of them.", passed_over, folder)


def _in_list(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if "\0" in line:
                raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.")
            if name := line.strip().strip('"'):
                yield name.replace("\\", "/")
