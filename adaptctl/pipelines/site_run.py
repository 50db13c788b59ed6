"""What `adapt` asks of a classifier's or a detector's adaptation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from adaptctl.data.files import ImageFile
from adaptctl.records import Record, StrPath
from adaptctl.runtime.description import Description, VerdictName
from adaptctl.settings.profiles import Overrides
from adaptctl.training.devices import Compute
from adaptctl.training.loop import Trainer


@dataclass(frozen=True)
class Request:
    method: str | None
    also: Sequence[Path]
    source: Sequence[Path]
    features: Path | None
    profile: StrPath | None
    settings: Overrides | None
    seed: int
    device: str


class Site(NamedTuple):
    given: Path
    root: Path
    files: list[ImageFile]


class Page(Protocol):
    def write(self, file: Path, *, show_images: bool) -> None: ...


@dataclass(frozen=True)
class Judged:
    decision: VerdictName
    reasons: list[str]
    evidence: Mapping[str, float | None]
    images: int
    description: Description
    """The source model's, but with all the variants, whose files are written."""
    write_site_files: Callable[[Description], Page]
    """Writes the site's record and spot check for the finished model, and returns its report."""


class Adaptation(Protocol):
    """Making one checks the request, so that a refusal comes before any work."""

    @property
    def method(self) -> str: ...

    @property
    def settings(self) -> Record: ...

    @property
    def compute(self) -> Compute: ...

    @property
    def other_inputs(self) -> object:
        """Whatever decides the result beside the model, the site and the settings, as JSON-like values."""

    def read_site(self, site: Path) -> Site: ...

    def run(self, site: Site, trainer: Trainer, folder: Path) -> Judged: ...
