"""Finding image files, and naming them by content."""

import errno
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.decoding import IMAGE_SUFFIXES, UnreadableImage, count_pages
from adaptctl.data.images import open_upright
from adaptctl.data.left_out import LeftOut
from adaptctl.errors import InputError, name_some
from adaptctl.hardware import map_ahead
from adaptctl.progress import track
from adaptctl.records import file_digest

PREDICTIONS_MARK = "Predictions of adaptctl"
"""In the JSON that `predict` writes, so that no reader takes it for labels."""
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}

log = logging.getLogger(__name__)


class ImageFile(NamedTuple):
    path: Path
    digest: str


def find_images(folder: Path) -> list[str]:
    """The images at any depth, as sorted POSIX paths relative to `folder`. Never empty."""
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the path of a folder of images.")
    names, left_out = [], LeftOut()
    for name in find_files(folder):
        if is_image(name):
            names.append(name)
        else:
            left_out.add(name)
    left_out.report(folder)
    if not names:
        raise no_images(folder)
    return names


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def no_images(folder: Path) -> InputError:
    return InputError(f"{folder} holds no images. Give a folder with {' '.join(IMAGE_SUFFIXES)} files.")


def find_files(folder: Path) -> list[str]:
    return sorted(walk_files(folder))


def visible_folders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in _visible(folder) if _is_folder(entry))


def walk_files(folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset()) -> Iterator[str]:
    """In no order."""
    real = folder.resolve()
    if real in ancestors:  # a symbolic link loops
        return
    for entry in _visible(folder):
        if _is_folder(entry):
            yield from walk_files(folder / entry.name, f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def _visible(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        yield from (e for e in entries if not e.name.startswith(".") and e.name not in SYSTEM_FOLDERS)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def hash_images(paths: Sequence[Path], *, decode: bool) -> tuple[list[ImageFile], dict[Path, str]]:
    """The readable files, and the cause for each of the others. `decode` also finds damaged ones."""

    def read(path: Path) -> ImageFile | str:
        try:
            if decode:
                open_upright(path, at_least=1)
            elif not path.is_file():  # reading a pipe would never end
                return "not a regular file" if path.exists() else os.strerror(errno.ENOENT)
            return ImageFile(path, file_digest(path))
        except UnreadableImage as error:
            return error.cause
        except OSError as error:
            return str(error.strerror)

    results = list(track(map_ahead(read, paths, chunk=32), "Reading files", len(paths)))
    unreadable = {path: cause for path, cause in zip(paths, results, strict=True) if isinstance(cause, str)}
    return [result for result in results if isinstance(result, ImageFile)], unreadable


def warn_unreadable(unreadable: Mapping[Path, str]) -> None:
    if unreadable:
        causes = name_some(f"{path} ({cause})" for path, cause in unreadable.items())
        log.warning("Left out %d unreadable images: %s", len(unreadable), causes)


def warn_of_pages(files: Iterable[Path]) -> None:
    """An image is known by its file, so only `predict` can take the further pages."""
    if paged := {file: pages for file in files if (pages := count_pages(file)) > 1}:
        log.warning(
            "Left out %d further pages of %d files, and read the first: %s. Save each page as a file.",
            *(sum(paged.values()) - len(paged), len(paged), name_some(paged)),
        )


def at_hand(files: Sequence[ImageFile]) -> list[ImageFile]:
    present = set(hash_images([file.path for file in files], decode=False)[0])
    return [file for file in files if file in present]
