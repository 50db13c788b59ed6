"""Images without labels, from files or from memory, as features or as pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from PIL import Image

from adaptctl.arrays import Floats, Indices
from adaptctl.artifacts.weights import Weights
from adaptctl.data.files import ImageFile
from adaptctl.data.images import Picture, Pixels, Preprocessing
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import run_trunk, trunk_features
from adaptctl.errors import InputError


class ImageSet(Protocol):
    def part(self, indices: Indices) -> Self: ...

    def features(self, weights: Weights, engine: Engine) -> Floats: ...

    def pixels(self, preprocessing: Preprocessing) -> list[Path] | Pixels: ...


@dataclass(frozen=True)
class FileSet:
    files: list[ImageFile]

    def part(self, indices: Indices) -> Self:
        return type(self)([self.files[index] for index in indices.tolist()])

    def features(self, weights: Weights, engine: Engine) -> Floats:
        return trunk_features(weights, self.files, engine).of_every_file()

    def pixels(self, preprocessing: Preprocessing) -> list[Path]:
        return [file.path for file in self.files]


@dataclass(frozen=True)
class ArraySet:
    values: Pixels
    """[n, side, side, 3]."""

    def part(self, indices: Indices) -> Self:
        return type(self)(self.values[indices])

    def features(self, weights: Weights, engine: Engine) -> Floats:
        return np.array(list(run_trunk(weights, pictures_of(self, weights), engine.without_int8())))

    def pixels(self, preprocessing: Preprocessing) -> Pixels:
        if preprocessing.resize != (side := self.values.shape[1]):
            raise InputError(f"These images are generated at {side} px. Use --set size={side}.")
        return self.values


@dataclass(frozen=True)
class KnownFeatures:
    """`images`, whose features through one trunk are at hand."""

    images: ImageSet
    trunk_digest: str
    values: Floats

    def part(self, indices: Indices) -> Self:
        return type(self)(self.images.part(indices), self.trunk_digest, self.values[indices])

    def features(self, weights: Weights, engine: Engine) -> Floats:
        if weights.trunk_digest == self.trunk_digest:
            return self.values
        # Only that trunk was checked to survive int8.
        return self.images.features(weights, engine.without_int8())

    def pixels(self, preprocessing: Preprocessing) -> list[Path] | Pixels:
        return self.images.pixels(preprocessing)


def pictures_of(images: ImageSet, weights: Weights) -> Iterator[Picture]:
    return (
        one if isinstance(one, Path) else Image.fromarray(one) for one in images.pixels(weights.preprocessing)
    )
