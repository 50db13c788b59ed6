"""A detector's training images, as an endless shuffle."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from adaptctl.adaptation.batches import shuffled
from adaptctl.data.frames import Frame, Framing, load_frame
from adaptctl.hardware import map_ahead
from adaptctl.training.views import NO_TARGETS, Targets, View, random_view

KEPT_FRAME_BYTES = 1_500_000_000
CENTRED_SHARE = 0.6


class Example(NamedTuple):
    view: View
    targets: Targets
    """In the pixels of the image that `view` was cut from."""


class Frames:
    """It streams from disk, and keeps as many resized images as a fixed budget allows."""

    def __init__(self, paths: Sequence[Path], framing: Framing) -> None:
        self._paths = paths
        self._framing = framing
        self._kept: dict[int, Frame] = {}
        self._room = KEPT_FRAME_BYTES

    def pixels(self, number: int, count: int, seed: int) -> list[Tensor]:
        """Batch `number`, each uint8 [3, height, width]."""
        return [_channels_first(frame) for _, frame in self._batch(number, count, seed)]

    def _batch(self, number: int, count: int, seed: int) -> list[tuple[int, Frame]]:
        size = len(self._paths)
        places = (divmod(position, size) for position in range(number * count, (number + 1) * count))
        indices = [int(shuffled(size, seed, epoch)[place]) for epoch, place in places]
        missing = sorted(set(indices) - self._kept.keys())
        loaded = dict(zip(missing, map_ahead(self._load, missing), strict=True))
        for index, frame in loaded.items():
            if frame.pixels.nbytes <= self._room:
                self._kept[index] = frame
                self._room -= frame.pixels.nbytes
        return [(index, loaded.get(index) or self._kept[index]) for index in indices]

    def _load(self, index: int) -> Frame:
        return load_frame(self._paths[index], self._framing)


class LabelledFrames(Frames):
    def __init__(self, paths: Sequence[Path], framing: Framing, targets: Sequence[Targets]) -> None:
        """`targets` are in the pixels of the upright files."""
        super().__init__(paths, framing)
        self._targets = targets
        labels = torch.cat([NO_TARGETS.labels, *(one.labels for one in targets)])
        self._rarity = labels.bincount().clamp(min=1).double() ** -0.5

    def examples(
        self, number: int, count: int, seed: int, crop: int, zoom: float, random: Generator
    ) -> list[Example]:
        examples = []
        for index, frame in self._batch(number, count, seed):
            (boxes, labels, ignored), scale = self._targets[index], torch.from_numpy(frame.box_scale)
            targets, around = Targets(boxes * scale, labels, ignored * scale), None
            # In a large image most windows show nothing, and rare classes would hardly be seen.
            if len(labels) and random.random() < CENTRED_SHARE:
                chances = self._rarity[labels].numpy()
                around = targets.boxes_xyxy[random.choice(len(chances), p=chances / chances.sum())]
            examples.append(Example(random_view(_channels_first(frame), crop, zoom, random, around), targets))
        return examples


def _channels_first(frame: Frame) -> Tensor:
    return torch.from_numpy(frame.pixels).permute(2, 0, 1)
