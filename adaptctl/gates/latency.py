"""A file's time for one image, as a multiple of a fixed layer's, so that it compares across machines."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import numpy_helper, parser

from adaptctl.runtime.model_file import open_model_file
from adaptctl.runtime.session import ImageSession

ROUNDS = 5
ROUND_SECONDS = 0.1
SIDE = 56


YARDSTICK = f"""
<ir_version: 8, opset_import: ["": 17]>
yardstick (uint8[batch, {SIDE}, {SIDE}, 3] pixels) => (float[batch, 64] means)
{{
    planes = Transpose <perm = [0, 3, 1, 2]> (pixels)
    values = Cast <to = 1> (planes)
    first = Conv <pads = [1, 1, 1, 1]> (values, first_weight, first_bias)
    active = Relu(first)
    second = Conv <pads = [1, 1, 1, 1]> (active, second_weight, second_bias)
    means = ReduceMean <axes = [2, 3], keepdims = 0> (second)
}}
"""
"""120 million multiplications, in 3 x 3 convolutions."""
SHAPES = {
    "first_weight": (64, 3, 3, 3),
    "first_bias": (64,),
    "second_weight": (64, 64, 3, 3),
    "second_bias": (64,),
}


def relative_latencies(file: Path) -> list[float]:
    """On one thread of the CPU, the two in turn."""
    _, session, description = open_model_file(file, "cpu")
    random, layers = np.random.default_rng(0), parser.parse_model(YARDSTICK)
    for name, shape in SHAPES.items():
        layers.graph.initializer.append(
            numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        )
    yardstick = ImageSession(layers.SerializeToString(), "cpu")
    own, fixed = (
        random.integers(0, 256, (1, *sides, 3), np.uint8)
        for sides in (description.preprocessing.shape(), (SIDE, SIDE))
    )
    return [
        _least_seconds(lambda: session.run_all(session.outputs, own))
        / _least_seconds(lambda: yardstick.run("means", fixed))
        for _ in range(ROUNDS)
    ]


def _least_seconds(call: Callable[[], object]) -> float:
    least, deadline = math.inf, time.perf_counter() + ROUND_SECONDS
    while (started := time.perf_counter()) < deadline or least == math.inf:
        call()
        least = min(least, time.perf_counter() - started)
    return least
