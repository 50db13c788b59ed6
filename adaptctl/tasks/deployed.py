"""The model that a site has deployed, beside the source that `adapt` is given."""

from pathlib import Path
from typing import NamedTuple

from adaptctl.artifacts.folder import AnyFolder
from adaptctl.errors import InputError
from adaptctl.records import StrPath
from adaptctl.tasks.table import open_model
from adaptctl.verdict.findings import Finding, new_source_waits


def differing_part(one: AnyFolder, other: AnyFolder) -> str | None:
    """What keeps two models from lying in one folder."""
    # Each set of weights keeps its own stretch.
    first, second = (
        folder.description.model_dump(exclude={"preprocessing": {"stretch"}}) for folder in (one, other)
    )
    parts = ("task", "classes", "architecture", "preprocessing")
    return next((part for part in parts if first[part] != second[part]), None)


def open_deployed(path: StrPath | None, source: AnyFolder) -> AnyFolder | None:
    if path is None:
        return None
    deployed = open_model(Path(path))
    if part := differing_part(deployed, source):
        raise InputError(
            f"--current {path} and {source.path} differ in their {part}, so they cannot be compared. "
            "Adapt without --current."
        )
    return deployed


class Succession(NamedTuple):
    """A source that is not the one that the site's deployed model came from."""

    is_adapted: bool
    """Whether the deployed model is more than an earlier source."""
    is_pinned: bool

    @classmethod
    def of(cls, source: AnyFolder, deployed: AnyFolder | None, *, is_pinned: bool) -> Succession | None:
        if deployed is None or source.model_id in (behind := deployed.source_behind(), deployed.model_id):
            return None
        return cls(behind != deployed.model_id, is_pinned)

    def allowing(self, finding: Finding) -> Finding:
        if self.is_pinned and finding.decision == "accept":
            return new_source_waits("that model is pinned", asks=True)
        return finding
