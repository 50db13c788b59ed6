"""A graph in int8 or fp16."""

import functools
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from adaptctl.data.images import Pixels
from adaptctl.export.int8_products import BULK, with_int8_products
from adaptctl.export.trunks import all_nodes, name_nodes
from adaptctl.runtime.providers import CPU
from adaptctl.runtime.session import INPUT_NAME

# Without VNNI, onnxruntime adds pairs of unsigned-by-signed products in 16 bits. Weights of 7 bits cannot
# overflow that, so the file is right on every CPU.
PORTABLE = {"per_channel": True, "reduce_range": True}
FEWEST_CHANNELS = 8
LEAST_SHARE = 0.1
"""Of the weights, below which a kind of layer is not worth quantising."""


def int8_graphs(graph: onnx.ModelProto, images: Iterable[Pixels]) -> Iterator[onnx.ModelProto]:
    """From the fastest to the most exact. Convolutions are calibrated on `images`."""
    batches = functools.cache(lambda: [pixels[None] for pixels in images])
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.graph.initializer}
    weighted = [
        (node, shapes[node.input[1]])
        for node in all_nodes(graph.graph)
        if node.name.startswith(BULK) and len(node.input) > 1 and node.input[1] in shapes
    ]
    outer = {node.name for node in graph.graph.node}  # the calibration cannot see into a loop
    convolutions = [
        (node, shape) for node, shape in weighted if node.op_type == "Conv" and node.name in outer
    ]
    products = [(node, shape) for node, shape in weighted if node.op_type in ("MatMul", "Gemm")]
    total = sum(math.prod(shape) for _, shape in convolutions + products)

    def matter(layers: list[tuple[onnx.NodeProto, list[int]]]) -> bool:
        return sum(math.prod(shape) for _, shape in layers) > LEAST_SHARE * total

    def finished(partly: onnx.ModelProto) -> onnx.ModelProto:
        return with_int8_products(partly) if matter(products) else partly

    # Depthwise layers and the first one have few weights an output, whose rounding does not average out.
    dense = [(node, shape) for node, shape in convolutions if shape[1] >= FEWEST_CHANNELS]
    # Between depthwise layers, converting the values costs what a 1 x 1 layer in int8 saves.
    is_mobile = len(convolutions) - len(dense) > 1
    first_choice = [(node, shape) for node, shape in dense if shape[-1] > 1 or not is_mobile]
    # Early layers lose most.
    choices = [first_choice, dense[len(dense) // 3 :], dense[2 * len(dense) // 3 :]]
    for place, layers in enumerate(choices if matter(convolutions) else ()):
        if layers and layers not in choices[:place]:
            yield finished(_with_int8_convolutions(graph, [node for node, _ in layers], batches))
    if matter(products):
        yield with_int8_products(graph)


def with_norms_folded(trunk: onnx.ModelProto) -> onnx.ModelProto:
    """Each BatchNorm as part of the convolution before it, as onnxruntime would have it when it loads."""
    if not any(node.op_type == "BatchNormalization" for node in trunk.graph.node):
        return trunk
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    )  # standard operators only
    with _quantising(trunk) as (given, made):
        options.optimized_model_filepath, options.log_severity_level = str(made), 3
        onnxruntime.InferenceSession(given, options, [CPU])
        folded = onnx.load(made)
    del folded.opset_import[:]  # it lists every domain that it knows
    folded.opset_import.extend(trunk.opset_import)
    name_nodes(folded.graph)
    return folded


def in_fp16(trunk: onnx.ModelProto) -> onnx.ModelProto:
    """It still takes and gives what it did."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    halved = convert_float_to_float16(trunk, keep_io_types=True)
    OnnxModel.graph_topological_sort(halved.graph)  # its casts come last
    return halved


def is_calibrated(graph: onnx.ModelProto) -> bool:
    """Otherwise an int8 graph is that of `with_int8_products`, which also makes a trunk's cached features."""
    return any(node.op_type == "QuantizeLinear" for node in graph.graph.node)


def _with_int8_convolutions(
    graph: onnx.ModelProto, layers: list[onnx.NodeProto], batches: Callable[[], Iterable[Pixels]]
) -> onnx.ModelProto:
    from onnxruntime.quantization import QuantType, quantize_static

    class Reader:
        feeds = ({INPUT_NAME: pixels} for pixels in batches())

        def get_next(self) -> Any:
            return next(self.feeds, None)

    # With what lies between them, so that values need not leave int8.
    made_in_int8, chosen = {name for node in layers for name in node.output}, [node.name for node in layers]
    for node in _bulk(graph):
        if node.op_type in ("Relu", "Add", "MaxPool") and made_in_int8.intersection(node.input):
            made_in_int8.update(node.output)
            chosen.append(node.name)
    with _quantising(graph) as (given, made):
        quantize_static(
            given,
            made,
            Reader(),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_quantize=chosen,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            # The mean of each image's range, which one outlier cannot stretch.
            extra_options={"CalibMovingAverage": True},
            **PORTABLE,
        )
        return onnx.load(made)


def _bulk(graph: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in graph.graph.node if node.name.startswith(BULK)]


@contextmanager
def _quantising(graph: onnx.ModelProto) -> Iterator[tuple[Path, Path]]:
    """The graph as a file, since the quantiser changes one that it is handed, and a place for the result."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    root = logging.getLogger()
    handlers = list(root.handlers)
    root.addFilter(is_error)
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(graph, Path(folder, "given.onnx"))
            yield Path(folder, "given.onnx"), Path(folder, "made.onnx")
    finally:
        # The quantiser gives its advice through the root logger, which installs a handler on it.
        root.removeFilter(is_error)
        root.handlers[:] = handlers
