"""What a method learns from: cached features or pixels, behind one interface that has no labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from adaptctl.data.images import Pixels, Preprocessing, load_pixels
from adaptctl.hardware import map_ahead
from adaptctl.settings.schema import Augmentation
from adaptctl.training.augment import random_view
from adaptctl.training.stream import Stream, shuffled

KEPT_PIXEL_BYTES = 600_000_000
EVALUATION_BATCH_PIXELS = 800_000


def evaluation_batch_size(preprocessing: Preprocessing) -> int:
    return max(1, min(256, EVALUATION_BATCH_PIXELS // preprocessing.size**2))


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
        return self._features[indices]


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
        missing = [index for index in wanted if index not in self._kept]
        loaded = dict(zip(missing, map_ahead(self._load, missing, chunk=4), strict=True))
        pixels = torch.from_numpy(np.stack([loaded[i] if i in loaded else self._kept[i] for i in wanted]))
        if len(self._kept) < self._most_kept:
            self._kept |= loaded
        size = self._preprocessing.size
        if view_seed is not None and self._augment.active:
            return random_view(pixels, size, self._augment, torch.Generator().manual_seed(view_seed))
        margin = round((self._preprocessing.resize - size) / 2)
        return pixels[:, margin : margin + size, margin : margin + size]

    def _load(self, index: int) -> Pixels:
        return load_pixels(self._paths[index], self._preprocessing, self._preprocessing.resize).copy()


class Batch(NamedTuple):
    indices: Tensor
    inputs: Tensor


class BatchStream(Stream[Batch]):
    """Shuffled batches, epoch after epoch."""

    def __init__(self, inputs: Inputs, batch_size: int, seed: int, device: torch.device) -> None:
        full, rest = divmod(len(inputs), batch_size)
        # A batch of one is dropped: BatchNorm cannot train on it.
        super().__init__(self.batch, max(1, full + (rest > 1)), device)
        self._inputs = inputs
        self._batch_size = batch_size
        self._seed = seed
        self._device = device

    def batch(self, number: int) -> Batch:
        epoch, position = divmod(number, self.per_epoch)
        order = shuffled(len(self._inputs), self._seed, epoch)
        indices = order[position * self._batch_size : (position + 1) * self._batch_size]
        view_seed = int(np.random.SeedSequence((self._seed, epoch, position)).generate_state(1)[0])
        return Batch(indices.to(self._device), self._inputs.take(indices, view_seed).to(self._device))
