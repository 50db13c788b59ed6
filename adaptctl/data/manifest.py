"""The manifest: what every reader makes of labelled data, and every later stage takes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from adaptctl.data.files import ImageFile, hash_images, is_image, walk_files
from adaptctl.data.settings import ClassMap
from adaptctl.errors import InputError, name_some
from adaptctl.records import Record, StoredRecord, digest_of, read_by_task

MANIFEST_FILE = "dataset.json"
Split = Literal["train", "held-out", "test"]


class Entry(Record):
    domain: NonNegativeInt
    """An index into the manifest's `roots`."""
    path: str
    digest: str
    split: Split
    group: str | None = None
    """A camera, sequence or burst, which stays on one side of the split."""


class Listing[AnyEntry: Entry](StoredRecord):
    """What the manifests of both tasks share."""

    roots: list[str]
    """One absolute folder a domain."""
    samples: list[AnyEntry]
    unreadable: dict[str, str]

    @model_validator(mode="after")
    def _samples_stay_in_roots(self) -> Self:
        for sample in self.samples:
            if sample.domain >= len(self.roots) or escapes(sample.path):
                raise ValueError(f"{sample.path} lies outside the data set's folders")
        return self

    def split(self, split: Split) -> list[AnyEntry]:
        return [sample for sample in self.samples if sample.split == split]

    def files(self, samples: Iterable[Entry]) -> list[ImageFile]:
        return [ImageFile(Path(self.roots[s.domain], s.path), s.digest) for s in samples]

    def check_unchanged(self, fix: str) -> None:
        expected = self.files(self.samples)
        present = set(hash_images([file.path for file in expected], decode=False)[0])
        if changed := [file.path for file in expected if file not in present]:
            raise InputError(f"{len(changed)} images are gone or changed: {name_some(changed, 3)}. {fix}")


class Sample(Entry):
    label: str


class Contents(NamedTuple):
    per_class: dict[str, int]
    """Images, or boxes."""
    boxes: int = 0
    empty_images: int = 0
    ignored_regions: int = 0
    repairs: Mapping[str, list[str]] = {}


class Manifest(Listing[Sample]):
    task: Literal["classification"] = "classification"

    @property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    @property
    def fingerprint(self) -> str:
        """Of the images' content and labels. Names, places and the split do not enter it."""
        return digest_of(sorted((sample.digest, sample.label) for sample in self.samples))

    def contents(self) -> Contents:
        counts = Counter(sample.label for sample in self.samples)
        return Contents({name: counts[name] for name in self.classes})


class Box(NamedTuple):
    """In the pixels of the upright image."""

    label: str | None
    """None for a region in which no class is judged."""
    x1: float
    y1: float
    x2: float
    y2: float
    ignored: bool = False
    """A crowd, or too hard: neither an object to find nor background."""


class BoxSample(Entry):
    width: PositiveInt
    height: PositiveInt
    boxes: list[Box]

    @property
    def objects(self) -> list[Box]:
        return [box for box in self.boxes if not box.ignored]


class BoxManifest(Listing[BoxSample]):
    task: Literal["detection"] = "detection"
    classes: list[str]
    """As the annotations declare them, so some may have no box."""
    class_map: ClassMap = ClassMap()
    repairs: dict[str, list[str]] = Field(default_factory=dict)
    """For each kind of fault that was mended or left out, the image of each case."""

    @property
    def fingerprint(self) -> str:
        return digest_of(sorted((s.digest, sorted(map(repr, map(tuple, s.boxes)))) for s in self.samples))

    def contents(self) -> Contents:
        counts = Counter(box.label for sample in self.samples for box in sample.objects)
        empty = sum(not sample.objects for sample in self.samples)
        ignored = sum(len(sample.boxes) for sample in self.samples) - counts.total()
        return Contents(
            {name: counts[name] for name in self.classes}, counts.total(), empty, ignored, self.repairs
        )


def escapes(relative: str) -> bool:
    path = Path(relative)
    return bool(path.anchor) or ".." in path.parts


def is_prepared(folder: Path) -> bool:
    """A user's own annotation file may have the manifest's name."""
    file = folder / MANIFEST_FILE
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        opening = stream.read(200)
    is_ours = b'"format_version"' in opening and b'"roots"' in opening
    return is_ours or not (b'"images"' in opening or any(map(is_image, walk_files(folder))))


def read_manifest(file: Path) -> Manifest | BoxManifest:
    return read_by_task(file.read_bytes(), file, Manifest, BoxManifest)


def class_key(name: str) -> str:
    """Class names that differ only in letter case, outer spaces or Unicode form are one class."""
    return unicodedata.normalize("NFKC", name).strip().casefold()
