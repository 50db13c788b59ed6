"""The model folder, the same after every stage. docs/formats.md gives its layout."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from adaptctl.data.manifest import Manifest
from adaptctl.errors import InputError
from adaptctl.models.classifier import CalibratedClassifier
from adaptctl.models.layout import DESCRIPTION_FILE, SETTINGS_FILE, SOURCE_DATA_FILE, weights_file
from adaptctl.models.weights import Weights
from adaptctl.records import StoredRecord, file_digest
from adaptctl.runtime.description import ModelDescription, Variant, VariantName
from adaptctl.settings.schema import Settings


class StoredSettings(StoredRecord):
    settings: Settings
    """As the stage that made this model resolved them."""
    recipe: Settings
    """As the source model was made; what `adapt` starts from."""


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    description: ModelDescription
    settings: Settings
    recipe: Settings

    def weights(self, variant: VariantName) -> Weights:
        described = self.description
        source = Weights(
            described.architecture, described.preprocessing, len(described.classes), self._tensors("source")
        )
        return (
            source
            if variant == "source"
            else replace(source, tensors=source.tensors | self._tensors(variant))
        )

    def calibrated(
        self, variant: VariantName, weights: Weights, *, takes_pixels: bool
    ) -> CalibratedClassifier:
        scoring = self.description.variants[variant]
        return CalibratedClassifier(
            weights.classifier(takes_pixels=takes_pixels), scoring.temperature, scoring.unknown_entropy
        )

    def source_data(self) -> Manifest | None:
        file = self.path / SOURCE_DATA_FILE
        return Manifest.read(file) if file.is_file() else None

    def _tensors(self, variant: VariantName) -> dict[str, torch.Tensor]:
        file = self.path / weights_file(variant)
        if not file.is_file() or file_digest(file) != self.description.variants[variant].sha256:
            raise InputError(f"{file} is missing or damaged. Copy the model folder again, or make it anew.")
        return load_file(file)


def open_model(path: Path) -> ModelFolder:
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give a model folder, as `adaptctl train` writes it.")
    for name in (DESCRIPTION_FILE, SETTINGS_FILE):
        if not (path / name).is_file():
            raise InputError(f"{path} has no {name}. Give a model folder, as `adaptctl train` writes it.")
    description = ModelDescription.read(path / DESCRIPTION_FILE)
    stored = StoredSettings.read(path / SETTINGS_FILE)
    return ModelFolder(path, description, stored.settings, stored.recipe)


def write_variant(
    folder: Path,
    variant: VariantName,
    weights: Weights,
    temperature: float,
    source: Weights | None = None,
    unknown_entropy: float | None = None,
) -> Variant:
    """Beside a `source`, only the tensors that differ from it are stored."""
    changed = {
        name: value
        for name, value in weights.tensors.items()
        if source is None or not torch.equal(value, source.tensors[name])
    }
    file = folder / weights_file(variant)
    file.write_bytes(save(changed))  # save_file would ignore the umask, and hide it from other users
    return Variant(sha256=file_digest(file), temperature=temperature, unknown_entropy=unknown_entropy)


def write_description(
    folder: Path, description: ModelDescription, settings: Settings, recipe: Settings | None = None
) -> None:
    StoredSettings(settings=settings, recipe=recipe or settings).write(folder / SETTINGS_FILE)
    description.write(folder / DESCRIPTION_FILE)
