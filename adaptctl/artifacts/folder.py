"""The model folder, the same after every stage. docs/formats.md gives its layout."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from adaptctl.artifacts import layout
from adaptctl.artifacts.description import Description, Scoring, VariantName
from adaptctl.artifacts.drift_references import Reference, References
from adaptctl.artifacts.identity import Ids, read_tensors, stored_ids
from adaptctl.artifacts.source_record import HeldOut, held_out_record, source_manifest
from adaptctl.artifacts.weights import Arrays
from adaptctl.data.files import ImageFile, at_hand
from adaptctl.data.manifest import BoxManifest, Manifest
from adaptctl.data.site import SiteRecord, summarised
from adaptctl.records import StoredRecord
from adaptctl.settings.profiles import Profile


class StoredSettings[AnySettings: Profile](StoredRecord):
    settings: AnySettings
    """As the stage that made this model resolved them."""
    recipe: AnySettings
    """As the source model was made; what `adapt` starts from."""


@dataclass(frozen=True)
class Folder[AnyDescription: Description, AnySettings: Profile]:
    path: Path
    description: AnyDescription
    settings: AnySettings
    recipe: AnySettings
    _read: dict[VariantName, Arrays] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def read(cls, path: Path, description: AnyDescription, kind: type[AnySettings]) -> Self:
        stored = StoredSettings[kind].read(path / layout.SETTINGS_FILE)  # type: ignore[valid-type]
        return cls(path, description, stored.settings, stored.recipe)

    def file(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None

    def tensors(self, variant: VariantName) -> Arrays:
        if variant not in self._read:
            self._read[variant] = read_tensors(self.path, self.description, variant)
        return ({} if variant == "source" else self.tensors("source")) | self._read[variant]

    def deploying(self, variant: VariantName) -> Self:
        """The same folder, read as if it deployed `variant`."""
        return replace(self, description=self.description.deploying(variant))

    def ids(self, variant: VariantName) -> Ids:
        return stored_ids(self.path, self.description, variant, self.tensors(variant) if self._read else None)

    @property
    def model_id(self) -> str:
        return self.ids(self.description.deployed).model

    @property
    def scoring(self) -> Scoring:
        """Of the deployed weights."""
        own = self.description.variants[self.description.deployed]
        stretch = self.description.preprocessing.stretch
        return Scoring(temperature=own.temperature, unknown_entropy=own.unknown_entropy, stretch=stretch)

    def source_behind(self) -> str | None:
        """The id of the source model that the deployed weights are, or were adapted from. Version 1 did not
        record that for `current` weights.
        """
        if self.description.deployed != "current":
            return self.ids("source").model
        return SiteRecord.read(self.path / layout.SITE_DATA_FILE).current_source

    def source_data(self) -> Manifest | BoxManifest | None:
        return source_manifest(self.path)

    def site_record(self) -> SiteRecord | None:
        file = self.path / layout.SITE_DATA_FILE
        return SiteRecord.read(file) if file.is_file() else None

    def held_out(self) -> HeldOut | None:
        return held_out_record(self.path)

    def held_out_digests(self) -> set[str]:
        """Later stages must not learn from these, or `validate` would score the model on what it has seen."""
        return set(record.images) if (record := self.held_out()) else set()

    def stored_reference(self) -> Reference | None:
        file = self.path / layout.DRIFT_FILE
        return References.read(file).variants.get(self.description.deployed) if file.is_file() else None

    def own_images(self) -> list[ImageFile]:
        """A sample of those that the deployed weights were made on. They may since have gone, or changed."""
        description = self.description
        if description.deployed == "current":
            return []
        adaptations = sum(stage.site_name is not None for stage in description.lineage)
        manifest = self.source_data() if description.deployed == "source" and adaptations <= 1 else None
        if manifest and (source := at_hand(summarised(manifest.files(manifest.split("train"))))):
            return source
        # Of a source that never knew its images, the earliest that are known are those of its first site.
        site = None if self.stored_reference() else self.site_record()
        return site.sample_files() if site else []


AnyFolder = Folder[Any, Any]
