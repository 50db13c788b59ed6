"""Labelled images as a classifier learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from adaptctl.arrays import Indices
from adaptctl.artifacts.weights import Weights
from adaptctl.data.manifest import Manifest, Split
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.image_sets import FileSet, ImageSet
from adaptctl.errors import InputError, name_some
from adaptctl.methods.generalization.validation import Labelled
from adaptctl.models.devices import Compute
from adaptctl.settings.loop import LoopSettings
from adaptctl.training.inputs import inputs_for


@dataclass(frozen=True)
class LabelledSet[Images: ImageSet]:
    images: Images
    labels: Indices
    domains: Indices

    def labelled(self, weights: Weights, loop: LoopSettings, compute: Compute, *, int8: bool) -> Labelled:
        inputs = inputs_for(self.images, weights, loop, Engine.beside(compute, int8=int8))
        domains = np.unique(self.domains, return_inverse=True)[1]
        return Labelled(inputs, torch.from_numpy(self.labels), torch.from_numpy(domains))


def check_classes(manifest: Manifest, sources: Sequence[Path]) -> None:
    if len(manifest.classes) < 2:
        raise InputError(
            f"{name_some(sources)} has only the class '{name_some(manifest.classes)}'. "
            "Give a folder that holds one folder for each of two or more classes."
        )
    if untrained := sorted(set(manifest.classes) - {sample.label for sample in manifest.split("train")}):
        raise InputError(f"No training image shows {name_some(untrained)}. Add some, or remove the class.")


def labelled_split(manifest: Manifest, classes: Sequence[str], split: Split) -> LabelledSet[FileSet]:
    samples = sorted(manifest.split(split), key=lambda sample: sample.digest)
    index = {name: position for position, name in enumerate(classes)}
    labels = np.array([index[sample.label] for sample in samples], np.int64)
    domains = np.array([sample.domain for sample in samples], np.int64)
    return LabelledSet(FileSet(manifest.files(samples)), labels, domains)
