"""Immutable typed records, and the versioned JSON in which they are stored."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from adaptctl.errors import InputError

StrPath = str | os.PathLike[str]


def as_paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def to_json(self, indent: int | None = None) -> str:
        # Not model_dump_json, which rejects file names that are not valid Unicode.
        return json.dumps(self.model_dump(), default=str, indent=indent)


class StoredRecord(Record):
    """A record that users keep. The default of `format_version` is the newest that can be read."""

    format_version: int = 1

    @classmethod
    def from_json(cls, text: str | bytes, origin: StrPath) -> Self:
        return read_by_task(text, origin, cls, cls)

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls.from_json(file.read_bytes(), file)

    def write(self, file: Path, indent: int | None = None) -> None:
        file.write_text(self.to_json(indent), encoding="utf-8")


def read_by_task[ForClasses: StoredRecord, ForBoxes: StoredRecord](
    text: str | bytes, origin: StrPath, classification: type[ForClasses], detection: type[ForBoxes]
) -> ForClasses | ForBoxes:
    """The stored record, as the type that its `task` names."""
    try:
        fields = json.loads(text)
        version = fields["format_version"]
        kind = detection if fields.get("task") == "detection" else classification
        if version > (newest := kind.model_fields["format_version"].default):
            raise InputError(
                f"{origin} has format version {version}, and this adaptctl reads up to {newest}. "
                "Upgrade adaptctl."
            )
        return kind.model_validate(fields)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else repr(error)
        raise InputError(f"{origin} is damaged ({cause}). Copy it again, or make it anew.") from error


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"


def digest_of(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def flatten(tree: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
