"""The steps of an adaptation, which `pipelines/adapt.py` takes in order, and what passes between them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from adaptctl.adaptation.fitting import Fitting
from adaptctl.artifacts.description import Description, VerdictName
from adaptctl.artifacts.drafts import Draft
from adaptctl.artifacts.folder import AnyFolder
from adaptctl.data.site import Site, SiteRecord
from adaptctl.records import StrPath
from adaptctl.settings.profiles import Overrides, Profile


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
    is_pinned: bool = False
    """Whether the user has pinned the deployed model, so that not even a new source replaces it."""


class Page(Protocol):
    def write(self, file: Path, description: Description, *, show_images: bool) -> None: ...


class SiteLabels(Protocol):
    def by_image(self, classes: Iterable[str]) -> dict[str, str]: ...


@dataclass(frozen=True)
class Judged:
    decision: VerdictName
    reasons: list[str]
    evidence: Mapping[str, float | None]
    images: int
    draft: Draft
    """With the source, the candidate, and the deployed weights unless a new source takes their place."""
    record: SiteRecord
    report: Page
    labels_used: int = 0


class Adaptation[Encoded, Fitted](ABC):
    """Making one checks the request, so that a refusal comes before any work."""

    method: str
    settings: Profile
    device: str
    seed: int
    source: AnyFolder | None = None
    """A federation has none: it makes its own."""
    deployed: AnyFolder | None = None
    other_inputs: object = None
    """Whatever decides the result beside the models, the site and the settings, as JSON-like values."""

    @abstractmethod
    def plan(self, site: Path) -> Site:
        """Choose the images, and settle the settings that follow from them."""

    @abstractmethod
    def encode(self, site: Site, fitting: Fitting) -> Encoded: ...

    @abstractmethod
    def fit(self, encoded: Encoded, fitting: Fitting) -> Fitted: ...

    @abstractmethod
    def judge(self, encoded: Encoded, candidate: Fitted, labels: SiteLabels) -> Judged:
        """`labels` are those that a person gave. They reach this step, and no earlier one."""
