"""What `predict` is given: a folder, a list of files, a prepared data set, or one image or video."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.files import is_image, walk_files
from adaptctl.data.left_out import LeftOut
from adaptctl.data.manifest import is_prepared
from adaptctl.data.site import list_images
from adaptctl.data.video import is_video
from adaptctl.errors import InputError

LIST_SUFFIXES = (".txt", ".lst")


class Inputs(NamedTuple):
    root: Path
    names: Iterable[str]
    """Read lazily, so that a card of any size takes no memory."""
    in_order: bool
    """Whether their order counts. Otherwise it is that of the paths."""


def list_inputs(images: Path, *, videos: bool, left_out: LeftOut | None = None) -> Inputs:
    """`videos` says whether those in a folder count. `left_out` fills as the names are read."""
    if images.is_dir() and not is_prepared(images):
        return Inputs(images, _in_folder(images, videos, left_out or LeftOut()), False)
    if images.suffix.lower() in LIST_SUFFIXES and images.is_file():
        names = _in_list(images)
        first = next(names, None)
        if first is None:
            raise InputError(f"{images} lists no file. Write one path a line.")
        # As `find photos > lists/today.txt` writes them, paths start from the current folder.
        from_here = Path(first).exists() and not (images.parent / first).exists()
        return Inputs(Path() if from_here else images.parent, chain([first], names), True)
    if images.is_file() and (is_image(images.name) or is_video(images.name)):
        return Inputs(images.parent, [images.name], False)
    return Inputs(*list_images(images), False)


def _in_folder(folder: Path, videos: bool, left_out: LeftOut) -> Iterator[str]:
    for name in walk_files(folder):
        if is_image(name) or (videos and is_video(name)):
            yield name
        else:
            left_out.add(name)
    left_out.report(folder, videos_need="--every N takes each N-th frame of them.")


def _in_list(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if "\0" in line:
                raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.")
            if name := line.strip().strip('"'):
                yield name.replace("\\", "/")
