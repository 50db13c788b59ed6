"""A classifier's model folder, and the draft of one."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from adaptctl.artifacts import layout
from adaptctl.artifacts.description import ClassifierDescription, Scoring, Stage, Variant, VariantName
from adaptctl.artifacts.drafts import Draft, Scored
from adaptctl.artifacts.drift_references import Reference
from adaptctl.artifacts.folder import AnyFolder, Folder
from adaptctl.artifacts.identity import Ids
from adaptctl.artifacts.source_record import HeldOut
from adaptctl.artifacts.source_summary import SourceSummary
from adaptctl.artifacts.weights import Arrays, Weights, differing, values_digest
from adaptctl.errors import InputError
from adaptctl.methods.settings import Settings


@dataclass(frozen=True)
class ClassifierFolder(Folder[ClassifierDescription, Settings]):
    _weights: dict[VariantName, Weights] = field(default_factory=dict, compare=False, repr=False)

    def weights(self, variant: VariantName | None = None) -> Weights:
        """By default the deployed ones."""
        variant = variant or self.description.deployed
        if variant not in self._weights:
            described, tensors = self.description.deploying(variant), self.tensors(variant)
            if tensors.get("hypothesis.weight", np.zeros(0)).shape != (
                len(described.classes),
                described.architecture.neck_width,
            ):
                raise InputError(
                    f"The weights of {self.path} do not fit its model.json. Copy the folder again."
                )
            self._weights[variant] = Weights(
                described.architecture, described.preprocessing, len(described.classes), tensors, self.graph()
            )
        return self._weights[variant]

    def graph(self) -> bytes | None:
        digest = self.description.trunk_graph
        return layout.intact(self.path / layout.TRUNK_FILE, digest).read_bytes() if digest else None

    def summary(self) -> SourceSummary | None:
        """A summary describes one trunk's features, so it is void once adaptation has changed the trunk."""
        stored, own = self.file(layout.SUMMARY_FILE), self.weights()
        source = self.weights("source")
        is_same = own.preprocessing == source.preprocessing and not differing(
            own.trunk_tensors, source.trunk_tensors
        )
        if stored is None or not is_same:
            return None
        origin = self.path / layout.SUMMARY_FILE
        return SourceSummary.from_bytes(stored, origin, own.classes, own.architecture.feature_width)


@dataclass(frozen=True, kw_only=True)
class LoadedClassifier(ClassifierFolder):
    """One that lies in no folder: `path` is the file that it came from."""

    draft: Draft
    carried_held_out: HeldOut | None = None
    adapted_from: str | None = None

    @classmethod
    def of(cls, path: Path, draft: Draft, settings: Settings, recipe: Settings, **carried: Any) -> Self:
        tensors, scoring = draft.variants["source"]
        listed = {"source": Variant(sha256=values_digest(tensors), **dict(scoring))}
        description = cast(
            "ClassifierDescription", draft.description.replace(variants=listed).deploying("source")
        )
        return cls(path, description, settings, recipe, draft=draft, **carried)

    def file(self, name: str) -> bytes | None:
        return self.draft.files.get(name)

    def tensors(self, variant: VariantName) -> Arrays:
        return self.draft.variants[variant].tensors

    def graph(self) -> bytes | None:
        return self.file(layout.TRUNK_FILE)

    def ids(self, variant: VariantName) -> Ids:
        return Ids.of(self.description.variants[variant].sha256, self.description, variant)

    def source_behind(self) -> str | None:
        return self.adapted_from

    def held_out(self) -> HeldOut | None:
        return self.carried_held_out

    def stored_reference(self) -> Reference | None:
        return self.draft.references.get("source")


def as_classifier(model: AnyFolder) -> ClassifierFolder:
    if not isinstance(model, ClassifierFolder):
        raise InputError(f"{model.path} is a detector. Give a classifier.")
    return model


def classifier_draft(
    classes: list[str],
    variants: Mapping[VariantName, tuple[Weights, Scoring]],
    summary: SourceSummary | None = None,
    references: Mapping[VariantName, Reference | None] | None = None,
    lineage: Sequence[Stage] = (),
) -> Draft:
    """The source must have its graph."""
    source = variants["source"][0]
    assert source.graph
    description = ClassifierDescription.model_construct(
        classes=classes,
        preprocessing=source.preprocessing,
        architecture=source.architecture,
        trunk_graph=hashlib.sha256(source.graph).hexdigest(),
        variants={},
        deployed="source",
        lineage=list(lineage),
    )
    files = {layout.TRUNK_FILE: source.graph} | ({layout.SUMMARY_FILE: summary.to_bytes()} if summary else {})
    scored = {name: Scored(weights.tensors, scoring) for name, (weights, scoring) in variants.items()}
    return Draft(description, scored, files, references or {})
