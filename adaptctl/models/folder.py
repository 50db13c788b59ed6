"""The model folder, the same after every stage. docs/formats.md gives its layout."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, cast

import torch
from safetensors.torch import load_file, save

from adaptctl.data.manifest import BoxManifest, Manifest
from adaptctl.errors import InputError
from adaptctl.models.identity import model_id
from adaptctl.models.layout import (
    DESCRIPTION_FILE,
    SETTINGS_FILE,
    intact_weights,
    read_model_description,
    weights_file,
)
from adaptctl.models.source_record import held_out_digests, source_manifest
from adaptctl.models.weights import Weights
from adaptctl.records import Record, StoredRecord, file_digest
from adaptctl.runtime.description import (
    Description,
    DetectorDescription,
    ModelDescription,
    Variant,
    VariantName,
)
from adaptctl.settings.detection import DetectorSettings
from adaptctl.settings.schema import Settings

if TYPE_CHECKING:
    from adaptctl.models.detector_weights import DetectorWeights

AnyDescription = TypeVar("AnyDescription", bound=Description)
AnySettings = TypeVar("AnySettings", bound=Record)


class HasTensors(Protocol):
    @property
    def tensors(self) -> dict[str, torch.Tensor]: ...


class StoredSettings(StoredRecord, Generic[AnySettings]):
    settings: AnySettings
    """As the stage that made this model resolved them."""
    recipe: AnySettings
    """As the source model was made; what `adapt` starts from."""


@dataclass(frozen=True)
class Folder(Generic[AnyDescription, AnySettings]):
    path: Path
    description: AnyDescription
    settings: AnySettings
    recipe: AnySettings

    def tensors(self, variant: VariantName) -> dict[str, torch.Tensor]:
        file = intact_weights(self.path, self.description, variant)
        return ({} if variant == "source" else self.tensors("source")) | load_file(file)

    def source_data(self) -> Manifest | BoxManifest | None:
        return source_manifest(self.path)

    def held_out_digests(self) -> set[str]:
        return held_out_digests(self.path)

    def deploying(self, variant: VariantName) -> Self:
        """The same folder, read as if it deployed `variant`."""
        return replace(self, description=self.description.deploying(variant))

    def id_of(self, variant: VariantName) -> str:
        return model_id(self.path, cast("ModelDescription | DetectorDescription", self.description), variant)

    @property
    def model_id(self) -> str:
        return self.id_of(self.description.deployed)


class ModelFolder(Folder[ModelDescription, Settings]):
    def weights(self, variant: VariantName) -> Weights:
        described = self.description.deploying(variant)
        return Weights(
            described.architecture, described.preprocessing, len(described.classes), self.tensors(variant)
        )


class DetectorFolder(Folder[DetectorDescription, DetectorSettings]):
    def weights(self, variant: VariantName) -> "DetectorWeights":
        from adaptctl.models.detector_weights import DetectorWeights  # torchvision is slow to import

        described = self.description.deploying(variant)
        return DetectorWeights(
            described.architecture, described.preprocessing, len(described.classes), self.tensors(variant)
        )


def open_any_model(path: Path) -> ModelFolder | DetectorFolder:
    description = read_model_description(path)
    if isinstance(description, DetectorDescription):
        for_boxes = StoredSettings[DetectorSettings].read(path / SETTINGS_FILE)
        return DetectorFolder(path, description, for_boxes.settings, for_boxes.recipe)
    stored = StoredSettings[Settings].read(path / SETTINGS_FILE)
    return ModelFolder(path, description, stored.settings, stored.recipe)


def open_model(path: Path) -> ModelFolder:
    folder = open_any_model(path)
    if not isinstance(folder, ModelFolder):
        raise InputError(f"{path} is a detector. Give a classifier.")
    return folder


def write_variant(
    folder: Path, variant: VariantName, weights: HasTensors, beside: HasTensors | None = None, **scoring: Any
) -> Variant:
    """Beside the source's weights, only the tensors that differ from them are stored."""
    changed = {
        name: value
        for name, value in weights.tensors.items()
        if beside is None or not torch.equal(value, beside.tensors[name])
    }
    file = folder / weights_file(variant)
    file.write_bytes(save(changed))  # save_file would ignore the umask, and hide it from other users
    return Variant(sha256=file_digest(file), **scoring)


def write_variants(
    folder: Path,
    parent: AnyDescription,
    source: HasTensors,
    candidate: HasTensors,
    in_use: Description | None,
    current: HasTensors | None,
    **scoring: Any,
) -> AnyDescription:
    """Write all weights of an adapted model, and list them. `scoring` is the candidate's."""

    def scoring_of(origin: Description) -> dict[str, Any]:
        return origin.variants[origin.deployed].model_dump(exclude={"sha256"})

    variants: dict[VariantName, Variant] = {
        "source": write_variant(folder, "source", source, **scoring_of(parent)),
        "candidate": write_variant(folder, "candidate", candidate, source, **scoring),
    }
    if in_use and current:
        own = scoring_of(in_use) | {"stretch": in_use.preprocessing.stretch}
        variants["current"] = write_variant(folder, "current", current, source, **own)
    return parent.replace(variants=variants).deploying("source")


def write_description(
    folder: Path, description: Description, settings: Record, recipe: Record | None = None
) -> None:
    StoredSettings[Any](settings=settings, recipe=recipe or settings).write(folder / SETTINGS_FILE)
    description.write(folder / DESCRIPTION_FILE)


def without_paths(settings: Settings | DetectorSettings) -> Record:
    """For a folder that leaves this machine: where the initial weights lay is no business of the site's."""
    model = settings.model
    scheme, colon, place = model.backbone.partition(":")
    backbone = f"{scheme}{colon}{Path(place).name}" if scheme == "local-dir" else model.backbone
    return settings.replace(model=model.replace(backbone=backbone, weights=Path(model.weights).name))
