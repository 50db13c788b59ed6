"""The trunk's one pass over a set of images, through the cache."""

import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adaptctl.data.cache import Cache
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.files import ImageFile
from adaptctl.data.images import Pixels, Vector, run_readable, try_load_pixels
from adaptctl.hardware import chunked, map_ahead
from adaptctl.models.weights import SameTrunk, Weights
from adaptctl.progress import track
from adaptctl.records import digest_of, file_digest
from adaptctl.runtime.classifier import FEATURES
from adaptctl.runtime.session import ImageSession
from adaptctl.settings.schema import Settings
from adaptctl.training.devices import Compute
from adaptctl.training.inputs import evaluation_batch_size

# Raise it with any change to decoding, resizing or quantising that alters features.
PIPELINE_VERSION = 2
SAVE_EVERY = 256
INT8_PROBE_IMAGES = 16
LEAST_INT8_COSINE = 0.97

log = logging.getLogger(__name__)


class Features(NamedTuple):
    files: list[ImageFile]
    """Those that could be read."""
    values: Tensor
    unreadable: dict[Path, UnreadableImage]

    def of_every_file(self) -> Tensor:
        for error in self.unreadable.values():
            raise error
        return self.values


def cache_prefix(weights: Weights, compute: Compute, *, int8: bool) -> str:
    precision = "int8" if int8 and compute.device.type == "cpu" else compute.precision
    return digest_of(PIPELINE_VERSION, weights.trunk_digest, precision)[:32]


def trunk_features(weights: Weights, files: Sequence[ImageFile], compute: Compute, *, int8: bool) -> Features:
    """`int8` counts only on a CPU."""
    int8 = int8 and compute.device.type == "cpu"
    trunk_key = cache_prefix(weights, compute, int8=int8)
    cache = Cache()
    keys = [trunk_key + file.digest for file in files]
    known = cache.get(keys)
    missing = {key: file for key, file in zip(keys, files, strict=True) if key not in known}
    errors: dict[str, UnreadableImage] = {}
    if missing:
        paths = [file.path for file in missing.values()]
        results = _in_int8(weights, paths, trunk_key) if int8 else _in_torch(weights, paths, compute)
        tracked = track(zip(missing, results, strict=True), "Computing features", len(paths))
        for chunk in chunked(tracked, SAVE_EVERY):  # saved as we go, so that an interrupted pass resumes
            # Features of what a file holds now must never be stored under the hash of what it held.
            chunk = [
                (
                    key,
                    UnreadableImage(missing[key].path, "it changed during the run")
                    if isinstance(result, np.ndarray) and _has_changed(missing[key])
                    else result,
                )
                for key, result in chunk
            ]
            errors |= {key: result for key, result in chunk if isinstance(result, UnreadableImage)}
            fresh = {key: result.tobytes() for key, result in chunk if isinstance(result, np.ndarray)}
            cache.put(fresh)
            known |= fresh
    joined = bytearray().join(known[key] for key in keys if key in known)
    values = np.frombuffer(joined, np.float32).reshape(-1, weights.architecture.feature_width)
    return Features(
        [file for key, file in zip(keys, files, strict=True) if key in known],
        torch.from_numpy(values),
        {file.path: errors[key] for key, file in zip(keys, files, strict=True) if key in errors},
    )


def _has_changed(file: ImageFile) -> bool:
    try:
        return file_digest(file.path) != file.digest
    except OSError:
        return True


def without_lossy_int8(settings: Settings, weights: Weights, files: list[ImageFile]) -> Settings:
    """Some transformers have outliers that int8 cannot hold. The model then records that it goes without."""
    if not settings.model.int8_features:
        return settings
    if settings.train.trainable != "head":  # what holds for these weights may not hold after training
        return settings.replace(model=settings.model.replace(int8_features=False))
    on_cpu, probe = Compute(torch.device("cpu"), "fp32"), files[:INT8_PROBE_IMAGES]
    exact, rounded = (
        trunk_features(weights, probe, on_cpu, int8=int8).of_every_file() for int8 in (False, True)
    )
    cosine = functional.cosine_similarity(exact, rounded).mean().item()
    if cosine >= LEAST_INT8_COSINE:
        return settings
    log.info("Not using int8 for this backbone: its features keep a cosine of only %.3f.", cosine)
    return settings.replace(model=settings.model.replace(int8_features=False))


def _in_int8(weights: Weights, paths: list[Path], key: str) -> Iterator[Vector | UnreadableImage]:
    # One image a run: activations are scaled by their range, so in a batch images would affect each other.
    return _int8_session(SameTrunk.of(weights), key).run_files(
        [FEATURES], paths, weights.preprocessing, batch_size=1
    )


@functools.lru_cache(maxsize=1)
def _int8_session(trunk: SameTrunk, key: str) -> ImageSession:
    cache = Cache()
    graph = cache.get([key]).get(key)
    if graph is None:
        from adaptctl.export.graph import traced_trunk
        from adaptctl.export.reduced import with_int8_products

        graph = with_int8_products(traced_trunk(trunk)[0]).SerializeToString()
        cache.put({key: graph})
    return ImageSession(graph, "cpu")


def _in_torch(weights: Weights, paths: list[Path], compute: Compute) -> Iterator[Vector | UnreadableImage]:
    trunk = weights.trunk().to(compute.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(pixels: Pixels) -> Vector:
        with torch.inference_mode(), compute.autocast():
            return trunk(torch.from_numpy(pixels).to(compute.device)).float().cpu().numpy()

    decoded = map_ahead(lambda path: try_load_pixels(path, weights.preprocessing), paths, chunk=8)
    for loaded in chunked(decoded, evaluation_batch_size(weights.preprocessing)):
        yield from run_readable(run, loaded)
