"""The trunk's one pass over a set of images, through the cache."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptctl.arrays import Floats, unit_length
from adaptctl.artifacts.weights import Weights
from adaptctl.data.cache import Cache
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.files import ImageFile
from adaptctl.data.images import Picture, Vector
from adaptctl.encoders.engines import Engine
from adaptctl.progress import track
from adaptctl.records import digest_of, file_digest

# Raise it with any change to decoding, resizing or quantising that alters features.
PIPELINE_VERSION = 2
SAVE_EVERY = 256
INT8_PROBE_IMAGES = 16
LEAST_INT8_COSINE = 0.97

log = logging.getLogger(__name__)


class Features(NamedTuple):
    files: list[ImageFile]
    """Those that could be read."""
    values: Floats
    unreadable: dict[Path, UnreadableImage]

    def of_every_file(self) -> Floats:
        for error in self.unreadable.values():
            raise error
        return self.values


def cache_prefix(weights: Weights, engine: Engine) -> str:
    return digest_of(PIPELINE_VERSION, weights.trunk_digest, engine.for_trunk(weights).precision)[:32]


def run_trunk(
    weights: Weights, pictures: Iterable[Picture], engine: Engine
) -> Iterator[Vector | UnreadableImage]:
    """Without the cache. A run that finds every image there imports neither library."""
    engine = engine.for_trunk(weights)
    if engine.is_torch(weights):
        from adaptctl.encoders.in_torch import run_in_torch

        return run_in_torch(weights, pictures, engine)
    from adaptctl.encoders.in_onnxruntime import run_in_onnxruntime

    return run_in_onnxruntime(weights, pictures, engine)


def trunk_features(weights: Weights, files: Sequence[ImageFile], engine: Engine) -> Features:
    trunk_key = cache_prefix(weights, engine)
    cache = Cache()
    keys = [trunk_key + file.digest for file in files]
    known = cache.get(keys)
    missing = {key: file for key, file in zip(keys, files, strict=True) if key not in known}
    errors: dict[str, UnreadableImage] = {}
    if missing:
        paths = [file.path for file in missing.values()]
        results = run_trunk(weights, paths, engine)
        tracked = track(zip(missing, results, strict=True), "Computing features", len(paths))
        for computed in batched(tracked, SAVE_EVERY):  # saved as we go, so that an interrupted pass resumes
            # Features of what a file holds now must never be stored under the hash of what it held.
            chunk = [
                (
                    key,
                    UnreadableImage(missing[key].path, "it changed during the run")
                    if isinstance(result, np.ndarray) and _has_changed(missing[key])
                    else result,
                )
                for key, result in computed
            ]
            errors |= {key: result for key, result in chunk if isinstance(result, UnreadableImage)}
            fresh = {key: result.tobytes() for key, result in chunk if isinstance(result, np.ndarray)}
            cache.put(fresh)
            known |= fresh
    joined = bytearray().join(known[key] for key in keys if key in known)
    values = np.frombuffer(joined, np.float32).reshape(-1, weights.architecture.feature_width)
    return Features(
        [file for key, file in zip(keys, files, strict=True) if key in known],
        values,
        {file.path: errors[key] for key, file in zip(keys, files, strict=True) if key in errors},
    )


def _has_changed(file: ImageFile) -> bool:
    try:
        return file_digest(file.path) != file.digest
    except OSError:
        return True


def survives_int8(weights: Weights, files: Sequence[ImageFile]) -> bool:
    """Some transformers have outliers that int8 cannot hold."""
    exact, rounded = (
        unit_length(trunk_features(weights, files[:INT8_PROBE_IMAGES], Engine("cpu", one)).of_every_file())
        for one in ("fp32", "int8")
    )
    cosine = float((exact * rounded).sum(axis=1).mean())
    if cosine < LEAST_INT8_COSINE:
        log.info("Not using int8 for this backbone: its features keep a cosine of only %.3f.", cosine)
    return cosine >= LEAST_INT8_COSINE
