"""A trunk's pass in onnxruntime."""

import functools
from collections.abc import Iterable, Iterator

from adaptctl.artifacts.weights import SameTrunk, Weights
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import Picture, Vector
from adaptctl.encoders.engines import Engine
from adaptctl.export.int8_products import with_int8_products
from adaptctl.export.trunks import trunk_graph
from adaptctl.runtime.classifier import FEATURES
from adaptctl.runtime.session import ImageSession


def run_in_onnxruntime(
    weights: Weights, pictures: Iterable[Picture], engine: Engine
) -> Iterator[Vector | UnreadableImage]:
    # In int8, activations are scaled by their range, so in a batch images would affect each other.
    alone = engine.is_int8 or weights.architecture.is_quantised
    session = _session(SameTrunk.of(weights), engine)
    return session.run_files([FEATURES], pictures, weights.preprocessing, batch_size=1 if alone else None)


@functools.lru_cache(maxsize=1)
def _session(trunk: SameTrunk, engine: Engine) -> ImageSession:
    graph = trunk_graph(trunk.weights)
    if engine.is_int8:
        graph = with_int8_products(graph)
    return ImageSession(graph.SerializeToString(), engine.device)
