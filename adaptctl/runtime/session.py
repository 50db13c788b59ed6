"""An onnxruntime session that takes image files."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import OrtValue

from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import Picture, Pixels, Preprocessing, Vector, run_readable, try_load_pixels
from adaptctl.hardware import map_ahead
from adaptctl.runtime.providers import CPU, open_session

INPUT_NAME = "pixels"
GPU_BATCH = 32
CPU_BATCH_PIXELS = 50_000


class ImageSession:
    """On a CPU, each core decodes and runs its own images, which beats sharing one batch between cores.

    On a GPU the cores only decode, and one batch at a time is on the device.
    More `threads` are for when there are fewer images than cores.
    """

    def __init__(self, model: Path | bytes, device: str, threads: int = 1) -> None:
        self._session = open_session(model, device, threads)
        self.provider: str = self._session.get_providers()[0]
        self.memory = None if self.provider == CPU else ("cuda", int(device.partition(":")[2] or 0))
        """Where inputs are bound, if not in plain arrays."""
        self._bound = threading.local()

    @property
    def outputs(self) -> list[str]:
        return [output.name for output in self._session.get_outputs()]

    @cached_property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, output: str, pixels: Pixels) -> Vector:
        return self.run_all([output], pixels)[0]

    def run_all(self, outputs: Sequence[str], pixels: Pixels) -> list[Any]:
        if self.memory is None:
            return self._session.run(list(outputs), {INPUT_NAME: pixels})
        # Each thread keeps one buffer on the device for as long as the shape stays.
        buffer = getattr(self._bound, "buffer", None)
        if buffer is None or tuple(buffer.shape()) != pixels.shape:
            buffer = self._bound.buffer = OrtValue.ortvalue_from_shape_and_type(
                pixels.shape, np.uint8, *self.memory
            )
        buffer.update_inplace(np.ascontiguousarray(pixels))
        binding = self._session.io_binding()
        binding.bind_ortvalue_input(INPUT_NAME, buffer)
        for name in outputs:
            binding.bind_output(name, *self.memory)
        self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    def run_files(
        self,
        outputs: Sequence[str],
        pictures: Iterable[Picture],
        preprocessing: Preprocessing,
        batch_size: int | None = None,
    ) -> Iterator[Vector | UnreadableImage]:
        """For each picture, in order, its `outputs` end to end."""
        size = batch_size or (GPU_BATCH if self.memory else max(1, CPU_BATCH_PIXELS // preprocessing.size**2))

        def run(pixels: Pixels) -> Vector:
            # A GPU plans anew for each shape, so a short batch is filled up.
            whole = (
                np.resize(pixels, (size, *pixels.shape[1:])) if self.memory and len(pixels) < size else pixels
            )
            return np.hstack(self.run_all(outputs, whole))[: len(pixels)]

        def run_batch(batch: Sequence[Picture]) -> list[Vector | UnreadableImage]:
            return run_readable(run, [try_load_pixels(picture, preprocessing) for picture in batch])

        if self.memory:
            decoded = map_ahead(lambda picture: try_load_pixels(picture, preprocessing), pictures, chunk=2)
            return chain.from_iterable(run_readable(run, batch) for batch in batched(decoded, size))
        return chain.from_iterable(map_ahead(run_batch, batched(pictures, size)))
