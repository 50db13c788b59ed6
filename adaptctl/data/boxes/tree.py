"""The files of a data set, and how an annotation finds its image among them."""

import json
import math
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from adaptctl.data.files import IMAGE_SUFFIXES
from adaptctl.data.label_files import path_key, read_text
from adaptctl.data.manifest import Box, Split
from adaptctl.errors import InputError, name_some

MAX_JSON_BYTES = 2_000_000_000
"""One file holds a whole data set. The other formats have one for each image, within `read_text`'s limit."""
OPENING_BYTES = 4096
# Masks and right-hand cameras share their stems with the images in these.
IMAGE_FOLDERS = {"images", "jpegimages", "image_2"}


class Annotated(NamedTuple):
    """One image as its annotation has it, before any check."""

    image: str | None
    """Relative to the root; None if it is not there."""
    written: str
    """How the annotation names it."""
    origin: str
    """The annotation file, relative to the root."""
    boxes: list[Box]
    size: tuple[float, float] | None = None
    """The width and height that the annotation states."""
    relative: bool = False
    """Boxes are shares of the width and height."""
    split: Split | None = None
    time_of_day: str | None = None
    group: str | None = None


@dataclass
class Annotations:
    images: list[Annotated] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """Where the format declares them."""


class Tree:
    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root = root
        self.names = names
        self.images = self.ending(*IMAGE_SUFFIXES)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for name in self.images:
            by_stem[_key(name).stem].append(name)
        return by_stem

    @cached_property
    def _by_path(self) -> dict[PurePosixPath, list[str]]:
        by_path = defaultdict(list)
        for name in self.images:
            by_path[_key(name)].append(name)
        return by_path

    def ending(self, *endings: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(endings)]

    def opening(self, name: str) -> bytes:
        with (self.root / name).open("rb") as stream:
            return stream.read(OPENING_BYTES).removeprefix(BOM_UTF8).lstrip()

    def text(self, name: str) -> str:
        return read_text(self.root / name)

    def json(self, name: str) -> Any:
        with self.parsing(name):
            return json.loads(read_text(self.root / name, MAX_JSON_BYTES))

    def rows(self, name: str) -> list[list[str]]:
        return [cells for line in self.text(name).splitlines() if (cells := line.split())]

    @contextmanager
    def parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            SyntaxError,
            RecursionError,
            OverflowError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise InputError(
                f"{self.root / name} cannot be read: {cause}. Mend it, or export it again."
            ) from error

    def holds(self, name: str, word: bytes) -> bool:
        """Far quicker than parsing a large file."""
        with (self.root / name).open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
            return content.find(word) >= 0

    def row_files(self, is_row: Callable[[list[bytes]], bool]) -> list[str]:
        """The text files of a format with one for each image: all in the folders where one has such a row."""
        by_folder: dict[PurePosixPath, list[str]] = defaultdict(list)
        for name in self.ending(".txt"):
            by_folder[PurePosixPath(name).parent].append(name)
        found = []
        for names in by_folder.values():
            rows = {name: self.opening(name).split(b"\n")[0].split() for name in names}
            paired = {name for name in names if _key(name).stem in self._by_stem}
            if any(is_row(rows[name]) for name in paired):
                found += [name for name in names if name in paired or is_row(rows[name])]
        return found

    def locate(self, written: str, origin: str) -> str | None:
        """The image that the annotation file `origin` calls `written`.

        Tools write paths on other machines, so only names under the root count. Of several with one stem,
        the winner shares the most of the written path, and then the most folder names with `origin`.
        """
        wanted = _key(written)
        candidates = self._by_stem.get(wanted.stem) or self._by_stem.get(wanted.name, [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        home = _key(origin)
        # Cameras number their files alike, and ranking them all for each image would take quadratic time.
        if len(wanted.parts) > 1 and (beside := self._by_path.get(home.parent / wanted)) and len(beside) == 1:
            return beside[0]

        def closeness(name: str) -> tuple[int, ...]:
            found = _key(name)
            return (
                _shared(reversed(found.parts), reversed(wanted.parts)),
                _shared(found.parent.parts, home.parent.parts),
                sum(part in home.parts or home.stem.endswith(part) for part in found.parent.parts),
                found.suffix == wanted.suffix,
                sum(part in IMAGE_FOLDERS for part in found.parts),
                PurePosixPath(name).name == PurePosixPath(path_key(written)).name,
            )

        ranked = {name: closeness(name) for name in candidates}
        closest = max(ranked.values())
        best = [name for name in candidates if ranked[name] == closest]
        if len(best) > 1:
            raise InputError(
                f"{self.root / origin} names the image {written}, which could be {name_some(best, 3)}. "
                "Give a folder that holds only one of them."
            )
        return best[0]


def numbers(cells: Iterable[Any]) -> list[float]:
    values = [float(cell) for cell in cells]
    if not all(map(math.isfinite, values)):
        raise ValueError(f"a box has the coordinates {values}")
    return values


def box_around(label: str, points_xy: Sequence[float], *, ignored: bool = False) -> Box:
    across, down = points_xy[0::2], points_xy[1::2]
    return Box(label, min(across), min(down), max(across), max(down), ignored)


def _key(path: str) -> PurePosixPath:
    return PurePosixPath(path_key(path).casefold())


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
