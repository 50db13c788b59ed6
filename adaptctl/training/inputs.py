"""What a method learns from: cached features or pixels, behind one interface that has no labels."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from adaptctl.adaptation.batches import batch_indices, batches_per_epoch
from adaptctl.artifacts.weights import Weights
from adaptctl.data.images import Pixels, Preprocessing, load_pixels, open_upright
from adaptctl.encoders.engines import Engine, evaluation_batch_size
from adaptctl.encoders.image_sets import ImageSet
from adaptctl.hardware import map_ahead
from adaptctl.settings.loop import Augmentation, LoopSettings
from adaptctl.training.augment import random_crop, random_view
from adaptctl.training.stream import Stream

KEPT_PIXEL_BYTES = 600_000_000


class Inputs(Protocol):
    evaluation_batch_size: int

    def __len__(self) -> int: ...

    def take(self, indices: Tensor, view_seed: int | None = None) -> Tensor:
        """The evaluation view or, with a seed, a training view."""


class FeatureInputs:
    evaluation_batch_size = 4096

    def __init__(self, features: Tensor) -> None:
        self._features = features

    def __len__(self) -> int:
        return len(self._features)

    def take(self, indices: Tensor, view_seed: int | None = None) -> Tensor:
        return self._features.index_select(0, indices.to(self._features.device))


class PixelInputs:
    """Streams from disk, and keeps as many resized images as a fixed budget allows."""

    def __init__(self, paths: Sequence[Path], preprocessing: Preprocessing, augment: Augmentation) -> None:
        self.evaluation_batch_size = evaluation_batch_size(preprocessing)
        self._paths = paths
        self._preprocessing = preprocessing
        self._augment = augment
        self._kept: dict[int, Pixels] = {}
        self._most_kept = KEPT_PIXEL_BYTES // (3 * preprocessing.resize**2)

    def __len__(self) -> int:
        return len(self._paths)

    def take(self, indices: Tensor, view_seed: int | None = None) -> Tensor:
        wanted = indices.tolist()
        if view_seed is not None and self._augment.least_area < 1:
            cut = map_ahead(
                lambda place: self._cut(wanted[place], (view_seed, place)), range(len(wanted)), chunk=4
            )
            return _view(torch.from_numpy(np.stack(list(cut))), self._preprocessing, self._augment, view_seed)
        missing = [index for index in wanted if index not in self._kept]
        loaded = dict(zip(missing, map_ahead(self._load, missing, chunk=4), strict=True))
        pixels = torch.from_numpy(np.stack([loaded[i] if i in loaded else self._kept[i] for i in wanted]))
        if len(self._kept) < self._most_kept:
            self._kept |= loaded
        return _view(pixels, self._preprocessing, self._augment, view_seed)

    def _cut(self, index: int, seed: tuple[int, int]) -> Pixels:
        side, area = self._preprocessing.resize, self._augment.least_area
        image = open_upright(self._paths[index], math.ceil(side / area), self._preprocessing.stretch)
        return random_crop(image, side, area, np.random.default_rng(seed))

    def _load(self, index: int) -> Pixels:
        return load_pixels(self._paths[index], self._preprocessing, self._preprocessing.resize).copy()


class ArrayInputs:
    def __init__(self, pixels: Tensor, preprocessing: Preprocessing, augment: Augmentation) -> None:
        self.evaluation_batch_size = evaluation_batch_size(preprocessing)
        self._pixels = pixels
        self._preprocessing = preprocessing
        self._augment = augment

    def __len__(self) -> int:
        return len(self._pixels)

    def take(self, indices: Tensor, view_seed: int | None = None) -> Tensor:
        return _view(self._pixels.index_select(0, indices), self._preprocessing, self._augment, view_seed)


def _view(pixels: Tensor, preprocessing: Preprocessing, augment: Augmentation, seed: int | None) -> Tensor:
    size = preprocessing.size
    if seed is not None and augment.active:
        return random_view(pixels, size, augment, torch.Generator().manual_seed(seed))
    margin = round((preprocessing.resize - size) / 2)
    return pixels[:, margin : margin + size, margin : margin + size]


class Batch(NamedTuple):
    indices: Tensor
    inputs: Tensor


class BatchStream(Stream[Batch]):
    """Shuffled batches, epoch after epoch."""

    def __init__(self, inputs: Inputs, batch_size: int, seed: int, device: torch.device) -> None:
        super().__init__(self.batch, batches_per_epoch(len(inputs), batch_size), device)
        self._inputs = inputs
        self._batch_size = batch_size
        self._seed = seed
        self._device = device

    def batch(self, number: int) -> Batch:
        epoch, position = divmod(number, self.per_epoch)
        indices = torch.from_numpy(batch_indices(len(self._inputs), self._batch_size, self._seed, number))
        view_seed = int(np.random.SeedSequence((self._seed, epoch, position)).generate_state(1)[0])
        return Batch(indices.to(self._device), self._inputs.take(indices, view_seed).to(self._device))


def domain_epoch(images: int, domains: int, batch_size: int) -> int:
    """The batches that hold as many images as there are."""
    return math.ceil(images / (domains * batch_size))


class DomainStream(Stream[Batch]):
    """`batch_size` images from each domain in turn, with replacement: a small domain weighs as a
    large one.
    """

    def __init__(
        self, inputs: Inputs, domains: Tensor, batch_size: int, seed: int, device: torch.device
    ) -> None:
        self._sizes = domains.bincount().numpy()[:, None]
        super().__init__(self.batch, domain_epoch(len(inputs), len(self._sizes), batch_size), device)
        self._order = domains.argsort(stable=True)
        self._inputs = inputs
        self._batch_size = batch_size
        self._seed = seed
        self._device = device

    def batch(self, number: int) -> Batch:
        random, sizes = np.random.default_rng((self._seed, number)), self._sizes
        places = sizes.cumsum(axis=0) - sizes + random.integers(sizes, size=(len(sizes), self._batch_size))
        indices = self._order[places.ravel()]
        inputs = self._inputs.take(indices, int(random.integers(2**32)))
        return Batch(indices.to(self._device), inputs.to(self._device))


def inputs_for(images: ImageSet, weights: Weights, loop: LoopSettings, engine: Engine) -> Inputs:
    if not loop.needs_pixels:
        return FeatureInputs(torch.from_numpy(images.features(weights, engine)))
    pixels = images.pixels(weights.preprocessing)
    if isinstance(pixels, np.ndarray):
        return ArrayInputs(torch.from_numpy(pixels), weights.preprocessing, loop.augment)
    return PixelInputs(pixels, weights.preprocessing, loop.augment)
