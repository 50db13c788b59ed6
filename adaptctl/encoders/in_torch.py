"""A trunk's pass in torch, for a GPU."""

from collections.abc import Iterable, Iterator
from itertools import batched

import torch

from adaptctl.artifacts.weights import Weights
from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.images import Picture, Pixels, Vector, run_readable, try_load_pixels
from adaptctl.encoders.engines import Engine, evaluation_batch_size
from adaptctl.hardware import map_ahead
from adaptctl.models.devices import Compute
from adaptctl.models.weights import trunk_of


def run_in_torch(
    weights: Weights, pictures: Iterable[Picture], engine: Engine
) -> Iterator[Vector | UnreadableImage]:
    compute = Compute(torch.device(engine.device), engine.precision)
    trunk = trunk_of(weights).to(compute.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(pixels: Pixels) -> Vector:
        with torch.inference_mode(), compute.autocast():
            return trunk(torch.from_numpy(pixels).to(compute.device)).float().cpu().numpy()

    decoded = map_ahead(lambda picture: try_load_pixels(picture, weights.preprocessing), pictures, chunk=8)
    for loaded in batched(decoded, evaluation_batch_size(weights.preprocessing)):
        yield from run_readable(run, loaded)
