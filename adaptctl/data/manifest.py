"""The manifest: what every reader makes of labelled data, and every later stage takes."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import NonNegativeInt, model_validator

from adaptctl.data.files import ImageFile, hash_images
from adaptctl.errors import InputError, name_some
from adaptctl.records import Record, StoredRecord, digest_of

MANIFEST_FILE = "dataset.json"
Split = Literal["train", "held-out", "test"]


class Sample(Record):
    domain: NonNegativeInt
    """An index into the manifest's `roots`."""
    path: str
    digest: str
    label: str
    split: Split


class Manifest(StoredRecord):
    task: Literal["classification"] = "classification"
    roots: list[str]
    """One absolute folder a domain."""
    samples: list[Sample]
    unreadable: dict[str, str]

    @model_validator(mode="after")
    def _samples_stay_in_roots(self) -> Self:
        for sample in self.samples:
            path = Path(sample.path)
            if sample.domain >= len(self.roots) or path.anchor or ".." in path.parts:
                raise ValueError(f"{sample.path} lies outside the data set's folders")
        return self

    @property
    def classes(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    @property
    def fingerprint(self) -> str:
        """Of the images' content and labels. Names, places and the split do not enter it."""
        return digest_of(sorted((sample.digest, sample.label) for sample in self.samples))

    def split(self, split: Split) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == split]

    def files(self, samples: Iterable[Sample]) -> list[ImageFile]:
        return [ImageFile(Path(self.roots[s.domain], s.path), s.digest) for s in samples]

    def check_unchanged(self, samples: Sequence[Sample], fix: str) -> None:
        expected = self.files(samples)
        present = set(hash_images([file.path for file in expected], decode=False)[0])
        if changed := [file.path for file in expected if file not in present]:
            raise InputError(f"{len(changed)} images are gone or changed: {name_some(changed, 3)}. {fix}")


def class_key(name: str) -> str:
    """Class names that differ only in letter case, outer spaces or Unicode form are one class."""
    return unicodedata.normalize("NFKC", name).strip().casefold()
