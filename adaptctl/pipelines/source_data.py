"""What a classifier's adaptation is given of the source: a feature pack, or labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from adaptctl.data.files import ImageFile
from adaptctl.data.labelled import LabelledData
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some
from adaptctl.methods.source_free.task import Source
from adaptctl.models.folder import ModelFolder
from adaptctl.models.pack import Pack
from adaptctl.models.weights import Weights
from adaptctl.records import digest_of
from adaptctl.settings.schema import Settings
from adaptctl.training.devices import Compute
from adaptctl.training.features import trunk_features
from adaptctl.training.inputs import FeatureInputs, PixelInputs


@dataclass(frozen=True)
class SourceImages:
    files: list[ImageFile]
    labels: Tensor

    @classmethod
    def read(cls, data: Sequence[Path], model: ModelFolder, most: int) -> Self:
        """At most `most` of the training images, in the order of their hashes."""
        manifest = LabelledData(data).classes(model.recipe.data.replace(held_out=0), seed=0)
        index = {class_key(name): position for position, name in enumerate(model.description.classes)}
        if unknown := [name for name in manifest.classes if class_key(name) not in index]:
            raise InputError(
                f"{name_some(data)} has the class {name_some(unknown)}, which the model does not know. "
                "Give the data that it was trained on."
            )
        held_out = model.held_out_digests()
        by_digest = {one.digest: one for one in manifest.split("train") if one.digest not in held_out}
        samples = [by_digest[digest] for digest in sorted(by_digest)[:most]]
        if len(samples) < 2:
            raise InputError(f"{name_some(data)} has fewer than two training images. Give the source's.")
        return cls(manifest.files(samples), torch.tensor([index[class_key(one.label)] for one in samples]))

    @property
    def fingerprint(self) -> str:
        return digest_of([file.digest for file in self.files], self.labels.tolist())


def load_source(given: SourceImages | Pack, weights: Weights, settings: Settings, compute: Compute) -> Source:
    if isinstance(given, Pack):
        if given.labels is not None:
            return Source(given.features, given.labels, None)
        with torch.no_grad():  # on its own training images the model is nearly always right
            return Source(
                given.features, weights.classifier(takes_pixels=False)(given.features).argmax(dim=1), None
            )
    features = trunk_features(
        weights, given.files, compute, int8=settings.model.int8_features
    ).of_every_file()
    if settings.adapt.needs_pixels:
        paths = [file.path for file in given.files]
        return Source(
            features, given.labels, PixelInputs(paths, weights.preprocessing, settings.adapt.augment)
        )
    return Source(features, given.labels, FeatureInputs(features))
