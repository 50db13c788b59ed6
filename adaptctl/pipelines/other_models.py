"""The models that `adapt` takes beside the source: the site's current one, and further sources."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from adaptctl.data.manifest import class_key
from adaptctl.data.site import SiteRecord
from adaptctl.errors import InputError, name_some
from adaptctl.evaluation.findings import Finding, new_source_waits
from adaptctl.methods.table import METHODS
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model, open_model
from adaptctl.models.layout import SITE_DATA_FILE
from adaptctl.models.weights import Weights
from adaptctl.records import StrPath
from adaptctl.runtime.description import ModelDescription

AnyFolder = TypeVar("AnyFolder", ModelFolder, DetectorFolder)


class OtherSource(NamedTuple):
    description: ModelDescription
    weights: Weights
    columns: list[int]
    """Where its output has each of the first source's classes."""


def differing_part(one: ModelFolder | DetectorFolder, other: ModelFolder | DetectorFolder) -> str | None:
    """What keeps two models from lying in one folder."""
    # Each set of weights keeps its own stretch.
    first, second = (
        folder.description.model_dump(exclude={"preprocessing": {"stretch"}}) for folder in (one, other)
    )
    parts = ("task", "classes", "architecture", "preprocessing")
    return next((part for part in parts if first[part] != second[part]), None)


def open_current(
    path: StrPath | None, source: ModelFolder | DetectorFolder
) -> ModelFolder | DetectorFolder | None:
    if path is None:
        return None
    current = open_any_model(Path(path))
    if part := differing_part(current, source):
        raise InputError(
            f"--current {path} and {source.path} differ in their {part}, so they cannot be compared. "
            "Adapt without --current."
        )
    return current


def source_behind(model: ModelFolder | DetectorFolder) -> str | None:
    """The id of the source model that the deployed weights are, or were adapted from. Version 1 did not
    record that for `current` weights.
    """
    if model.description.deployed != "current":
        return model.id_of("source")
    return SiteRecord.read(model.path / SITE_DATA_FILE).current_source


class Succession(NamedTuple):
    """A source that is not the one that the site's current model came from."""

    is_adapted: bool
    """Whether the current model is more than an earlier source."""
    is_pinned: bool

    @classmethod
    def of(cls, parent: AnyFolder, in_use: AnyFolder | None, *, is_pinned: bool) -> "Succession | None":
        if in_use is None or parent.model_id in (behind := source_behind(in_use), in_use.model_id):
            return None
        return cls(behind != in_use.model_id, is_pinned)

    def allowing(self, finding: Finding) -> Finding:
        if self.is_pinned and finding.decision == "accept":
            return new_source_waits("that model is pinned", asks=True)
        return finding


def open_other_sources(paths: Sequence[StrPath], source: ModelFolder, method: str) -> list[OtherSource]:
    if METHODS[method].takes_peers and not paths:
        raise InputError(f"{method} needs more source models. Give each with --also MODEL.")
    if paths and not METHODS[method].takes_peers:
        raise InputError(f"{method} takes one source model. With --also, use --method shot-multi.")
    wanted = [class_key(name) for name in source.description.classes]
    others = []
    for path in paths:
        other = open_model(Path(path))
        columns = {class_key(name): column for column, name in enumerate(other.description.classes)}
        if differing := sorted(columns.keys() ^ set(wanted)):
            raise InputError(
                f"{path} and {source.path} differ in the class {name_some(differing)}. "
                "Train every source on the same classes."
            )
        weights = other.weights(other.description.deployed)
        others.append(OtherSource(other.description, weights, [columns[key] for key in wanted]))
    return others
