"""Labelled images as a classifier learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor

from adaptctl.data.manifest import Manifest, Split
from adaptctl.errors import InputError, name_some
from adaptctl.methods.generalization.validation import Labelled
from adaptctl.models.weights import Weights
from adaptctl.settings.schema import LoopSettings
from adaptctl.training.devices import Compute
from adaptctl.training.image_sets import FileSet, ImageSet, inputs_for

Images = TypeVar("Images", bound=ImageSet)


@dataclass(frozen=True)
class LabelledSet(Generic[Images]):
    images: Images
    labels: Tensor
    domains: Tensor

    def labelled(self, weights: Weights, loop: LoopSettings, compute: Compute, *, int8: bool) -> Labelled:
        inputs = inputs_for(self.images, weights, loop, compute, int8=int8)
        return Labelled(inputs, self.labels, self.domains.unique(return_inverse=True)[1])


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
    labels = torch.tensor([index[sample.label] for sample in samples], dtype=torch.long)
    domains = torch.tensor([sample.domain for sample in samples], dtype=torch.long)
    return LabelledSet(FileSet(manifest.files(samples)), labels, domains)
