"""What `import` asks of a task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from adaptctl.artifacts.drafts import Draft
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.settings.profiles import Overrides, Profile


class ImportRequest(NamedTuple):
    weights: str
    """A file, a folder or a hub name."""
    arch: str | None = None
    classes: Path | None = None
    stated: Mapping[str, Any] = {}
    """Only the options that the user gave."""
    source: Sequence[Path] = ()
    profile: StrPath | None = None
    settings: Overrides | None = None
    device: str = "auto"

    def class_list(self) -> Path:
        if self.classes is None:
            raise InputError("A checkpoint does not name its classes. Give --classes FILE.")
        return self.classes

    def refuse(self, *options: str, cause: str) -> None:
        for option in options:
            if option in self.stated:
                raise InputError(f"--{option.replace('_', '-')} {cause}. Leave it out.")


class Imported(NamedTuple):
    draft: Draft
    settings: Profile
    difference: float | None = None
    """The largest from the original's probabilities, where that was run."""
    source_accuracy: float | None = None
