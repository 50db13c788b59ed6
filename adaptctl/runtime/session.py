"""An onnxruntime session that takes image files."""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import onnxruntime

from adaptctl.data.images import Pixels, Preprocessing, UnreadableImage, Vector, run_readable, try_load_pixels
from adaptctl.errors import InputError
from adaptctl.hardware import chunked, map_ahead

INPUT_NAME = "pixels"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GPU_BATCH = 32
CPU_BATCH_PIXELS = 50_000

log = logging.getLogger(__name__)


class ImageSession:
    """On a CPU, each core decodes and runs its own images, which beats sharing one batch between cores."""

    def __init__(self, model: Path | bytes, device: str) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise InputError(f"ONNX files cannot run on --device {device}. Use auto, cpu, cuda or cuda:N.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        providers: list[tuple[str, dict[str, object]]] = [(CPU, {})]
        wants_gpu = device.startswith("cuda") or (device == "auto" and shutil.which("nvidia-smi"))
        if wants_gpu and CUDA in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()
            index = int(device.partition(":")[2] or 0)
            providers.insert(0, (CUDA, {"device_id": index, "cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        # onnxruntime moves to the CPU without an error when CUDA does not load.
        self.provider: str = self._session.get_providers()[0]
        if wants_gpu and self.provider != CUDA:
            if device != "auto":
                raise InputError("onnxruntime cannot use CUDA here. Check the driver, or use --device cpu.")
            log.warning("onnxruntime cannot use this machine's GPU, and runs on the CPU.")

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    def run(self, output: str, pixels: Pixels) -> Vector:
        return self.run_all([output], pixels)[0]

    def run_all(self, outputs: Sequence[str], pixels: Pixels) -> list[Any]:
        return self._session.run(list(outputs), {INPUT_NAME: pixels})

    def run_files(
        self, output: str, paths: Iterable[Path], preprocessing: Preprocessing, batch_size: int | None = None
    ) -> Iterator[Vector | UnreadableImage]:
        """One result a path, in order."""

        def run_batch(batch: list[Path]) -> list[Vector | UnreadableImage]:
            loaded = [try_load_pixels(path, preprocessing) for path in batch]
            return run_readable(lambda pixels: self.run(output, pixels), loaded)

        if batch_size is None:
            batch_size = GPU_BATCH if self.provider == CUDA else CPU_BATCH_PIXELS // preprocessing.size**2
        return chain.from_iterable(map_ahead(run_batch, chunked(paths, max(1, batch_size))))
