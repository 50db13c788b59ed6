"""The models that `adapt` takes beside the source: the site's current one, and further sources."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some
from adaptctl.methods.table import METHODS
from adaptctl.models.folder import DetectorFolder, ModelFolder, open_any_model, open_model
from adaptctl.models.weights import Weights
from adaptctl.records import StrPath
from adaptctl.runtime.description import ModelDescription

AnyFolder = TypeVar("AnyFolder", ModelFolder, DetectorFolder)


class OtherSource(NamedTuple):
    description: ModelDescription
    weights: Weights
    columns: list[int]
    """Where its output has each of the first source's classes."""


def open_current(path: StrPath | None, source: AnyFolder) -> AnyFolder | None:
    if path is None:
        return None
    current = open_any_model(Path(path))
    for part in ("task", "classes", "architecture", "preprocessing"):
        if getattr(current.description, part) != getattr(source.description, part):
            raise InputError(
                f"--current {path} and {source.path} differ in their {part}, so they cannot be compared. "
                "Adapt without --current."
            )
    return cast(AnyFolder, current)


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
