"""Images without labels, from files or from memory, as features or as pixels."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from adaptctl.data.files import ImageFile
from adaptctl.data.images import Preprocessing
from adaptctl.errors import InputError
from adaptctl.models.weights import Weights
from adaptctl.settings.schema import Augmentation, LoopSettings
from adaptctl.training.devices import Compute
from adaptctl.training.features import trunk_features
from adaptctl.training.inputs import ArrayInputs, FeatureInputs, Inputs, PixelInputs


class ImageSet(Protocol):
    def part(self, indices: Tensor) -> Self: ...

    def features(self, weights: Weights, compute: Compute, *, int8: bool) -> Tensor: ...

    def pixels(self, preprocessing: Preprocessing, augment: Augmentation) -> Inputs: ...


@dataclass(frozen=True)
class FileSet:
    files: list[ImageFile]

    def part(self, indices: Tensor) -> Self:
        return type(self)([self.files[index] for index in indices.tolist()])

    def features(self, weights: Weights, compute: Compute, *, int8: bool) -> Tensor:
        return trunk_features(weights, self.files, compute, int8=int8).of_every_file()

    def pixels(self, preprocessing: Preprocessing, augment: Augmentation) -> Inputs:
        return PixelInputs([file.path for file in self.files], preprocessing, augment)


@dataclass(frozen=True)
class ArraySet:
    values: Tensor
    """uint8 [n, side, side, 3]."""

    def part(self, indices: Tensor) -> Self:
        return type(self)(self.values[indices])

    def features(self, weights: Weights, compute: Compute, *, int8: bool) -> Tensor:
        trunk, inputs = weights.trunk().to(compute.device), self.pixels(weights.preprocessing, Augmentation())
        batches = torch.arange(len(inputs)).split(inputs.evaluation_batch_size)
        with torch.no_grad(), compute.autocast():
            return torch.cat([trunk(inputs.take(one).to(compute.device)).float().cpu() for one in batches])

    def pixels(self, preprocessing: Preprocessing, augment: Augmentation) -> Inputs:
        if preprocessing.resize != (side := self.values.shape[1]):
            raise InputError(f"These images are generated at {side} px. Use --set size={side}.")
        return ArrayInputs(self.values, preprocessing, augment)


@dataclass(frozen=True)
class KnownFeatures:
    """`images`, whose features through one trunk are at hand."""

    images: ImageSet
    trunk_digest: str
    values: Tensor

    def part(self, indices: Tensor) -> Self:
        return type(self)(self.images.part(indices), self.trunk_digest, self.values[indices])

    def features(self, weights: Weights, compute: Compute, *, int8: bool) -> Tensor:
        if weights.trunk_digest == self.trunk_digest:
            return self.values
        # Only that trunk was checked to survive int8.
        return self.images.features(weights, compute, int8=False)

    def pixels(self, preprocessing: Preprocessing, augment: Augmentation) -> Inputs:
        return self.images.pixels(preprocessing, augment)


def inputs_for(
    images: ImageSet, weights: Weights, loop: LoopSettings, compute: Compute, *, int8: bool
) -> Inputs:
    if loop.needs_pixels:
        return images.pixels(weights.preprocessing, loop.augment)
    return FeatureInputs(images.features(weights, compute, int8=int8))
