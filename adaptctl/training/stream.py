"""Batches by number. A batch depends on its number alone, so a run resumes anywhere."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from adaptctl.hardware import process_place


class Stream[Item]:
    def __init__(self, load: Callable[[int], Item], per_epoch: int, device: torch.device) -> None:
        self.per_epoch = per_epoch
        self._load = load
        # On a CPU the step itself uses every core, and loading beside it only slows both.
        self._loader = ThreadPoolExecutor(1) if device.type != "cpu" else None
        self._ahead: dict[int, Future[Item]] = {}

    def __getitem__(self, number: int) -> Item:
        if self._loader is None:
            return self._load(number)
        wanted = self._ahead.get(number) or self._loader.submit(self._load, number)
        following = number + process_place().size
        self._ahead = {following: self._loader.submit(self._load, following)}
        return wanted.result()
