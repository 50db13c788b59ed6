"""The files of a data set, and reading them with errors that name them."""

import json
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from adaptctl.data.files import is_image
from adaptctl.data.formats.words import Said, split_and_rest
from adaptctl.data.text_files import MAX_SET_BYTES, YAML_SUFFIXES, path_key, read_text
from adaptctl.errors import InputError

OPENING_BYTES = 65_536
FILES_TRIED = 20
"""Of a folder with a file for each image, to learn its format."""
PARSING_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    SyntaxError,
    RecursionError,
    OverflowError,
)


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    """Without the folder and the ending."""
    return name.rpartition("/")[2].rpartition(".")[0]


def image_key(name: str) -> str:
    """Equal for an image and any way to name it: with another folder, letter case or ending, or with none."""
    last = path_key(name).rpartition("/")[2].casefold()
    return last.rpartition(".")[0] if is_image(last) else last


def with_parents(folder: str) -> list[str]:
    """From the root, which is "", down to the folder itself."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def subfolders_of(files: Iterable[str]) -> dict[str, set[str]]:
    """For each folder, the names of those in it that lead to any of the files."""
    inner: dict[str, set[str]] = defaultdict(set)
    for folder in set(map(folder_of, files)):
        while folder:
            folder, _, name = folder.rpartition("/")
            inner[folder].add(name)
    return inner


def split_of_file(name: str) -> Said | None:
    """What any word of its own name says, as `instances_val2017.json` does."""
    return split_and_rest(stem_of(name))[0]


class Tree:
    def __init__(self, root: Path, names: Sequence[str], given: str | None = None) -> None:
        self.root = root
        self.given = given
        """The file that the user named, if they named no folder."""
        self.images = [name for name in names if is_image(name)]
        self.others = [name for name in names if not is_image(name)]

    @property
    def only_file(self) -> str | None:
        """The same, unless it is a `data.yaml`, which stands for all its labels."""
        return None if not self.given or self.given.lower().endswith(YAML_SUFFIXES) else self.given

    @cached_property
    def namesakes(self) -> dict[str, list[str]]:
        """The images, by `image_key`."""
        by_key = defaultdict(list)
        for name in self.images:
            by_key[image_key(name)].append(name)
        return dict(by_key)

    @cached_property
    def subfolders(self) -> dict[str, set[str]]:
        """For each folder, the names of those in it that lead to images."""
        return subfolders_of(self.images)

    def ending(self, *endings: str) -> list[str]:
        return [name for name in self.others if name.lower().endswith(endings)]

    def whole_sets(self, *endings: str) -> list[str]:
        """Those files that are not named after an image."""
        return [name for name in self.ending(*endings) if name == self.given or not self.has_image_for(name)]

    def has_image_for(self, name: str) -> bool:
        """Whether an image has this file's name."""
        return image_key(stem_of(name)) in self.namesakes

    def opening(self, name: str) -> bytes:
        if not (file := self.root / name).is_file():  # reading a pipe would never end
            return b""
        with file.open("rb") as stream:
            return stream.read(OPENING_BYTES).removeprefix(BOM_UTF8).lstrip()

    def glimpse(self, name: str) -> str:
        """Enough of the opening to tell what a file is, even if reading it will fail on its encoding."""
        return self.opening(name).replace(b"\0", b"").decode(errors="ignore")

    def mentions_images(self, name: str) -> bool:
        cells = re.split(r"""[\r\n,;|\t"<>]""", self.glimpse(name))
        return any(
            image_key(part) in self.namesakes for cell in cells for part in (cell, *cell.split()[:1]) if part
        )

    def is_closed(self, name: str) -> bool:
        """Whether a JSON file that is not empty ends as a whole one does."""
        with (self.root / name).open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
            return content[-100:].rstrip().endswith((b"}", b"]"))

    def holds(self, name: str, word: bytes) -> bool:
        """Far quicker than parsing a large file."""
        with (self.root / name).open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
            return content.find(word) >= 0

    def text(self, name: str) -> str:
        return read_text(self.root / name, MAX_SET_BYTES)

    def lines(self, name: str) -> Iterator[tuple[int, str]]:
        """Each with its number. Unlike `splitlines`, only CR and LF end one."""
        return enumerate(re.split(r"\r*\n|\r", self.text(name)), start=1)

    def json(self, name: str) -> Any:
        with self.parsing(name):
            return json.loads(self.text(name))

    def xml(self, name: str) -> Element:
        with self.parsing(name):
            return ElementTree.fromstring(self.text(name).lstrip())

    def rows(self, name: str) -> list[list[str]]:
        return rows_in(read_text(self.root / name))

    @contextmanager
    def parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except PARSING_ERRORS as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise InputError(
                f"{self.root / name} cannot be read: {cause}. Mend it, or export it again."
            ) from error

    def one_for_each_image(self, ending: str, is_of_format: Callable[[str], bool]) -> list[str]:
        """The files of a format that has one an image. A damaged or empty one among them counts too."""
        by_folder = defaultdict(list)
        for name in self.ending(ending):
            by_folder[folder_of(name)].append(name)
        found, blank = list[str](), list[str]()
        for names in by_folder.values():
            paired = dict.fromkeys(filter(self.has_image_for, names))
            tried = list(islice(filter(None, map(self.glimpse, paired or names)), FILES_TRIED))
            if any(map(is_of_format, tried)):
                found += [name for name in names if name in paired or is_of_format(self.glimpse(name))]
            elif not tried:
                blank += paired
        return sorted(found + blank) if found else []


def rows_in(text: str) -> list[list[str]]:
    return [cells for line in text.splitlines() if (cells := line.split()) and not cells[0].startswith("#")]
