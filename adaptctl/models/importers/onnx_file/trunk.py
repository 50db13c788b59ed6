"""The graph from RGB bytes to the features, for a batch of any size."""

import logging

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from adaptctl.data.images import Pixels
from adaptctl.models.importers.onnx_file.folding import Cut
from adaptctl.models.importers.onnx_file.graphs import Builder, anonymise, pruned, session_of
from adaptctl.models.importers.onnx_file.inputs import Feeding
from adaptctl.runtime.classifier import FEATURES
from adaptctl.runtime.providers import SESSION_ERRORS
from adaptctl.runtime.session import INPUT_NAME

PIXELS, JOINED = "adaptctl:pixels", "adaptctl:features"
"""The original may use the final names for something else."""
BATCH_TOLERANCE = 2e-3
"""As a share of the largest feature. It leaves room for fp16."""

log = logging.getLogger(__name__)


def build_trunk(model: onnx.ModelProto, feeding: Feeding, cuts: list[Cut], pixels: Pixels) -> onnx.ModelProto:
    """`pixels` are a few different images, on which a batch of another size is tried."""
    shapes = pixels.shape[1:], sum(cut.weight.shape[1] for cut in cuts)
    fixed, batch = _finish(_cut_out(model, feeding, cuts), *shapes), feeding.taken.batch or 1
    # Dynamic quantisation measures a whole batch, so an image's answer would depend on its neighbours.
    if not any(node.op_type == "DynamicQuantizeLinear" for node in fixed.graph.node):
        session = session_of(fixed)
        expected = np.concatenate([session.run(None, {INPUT_NAME: one})[0] for one in batches(pixels, batch)])
        if _takes_any_batch(fixed, pixels, expected[: len(pixels)]):
            return fixed
        freed = _finish(_with_free_reshapes(fixed, batch), *shapes)
        if _takes_any_batch(freed, pixels, expected[: len(pixels)]):
            return freed
    log.info("The graph needs batches of %d, so the imported model loops over such batches.", batch)
    return _finish(_scanned(fixed, batch, *shapes), *shapes)


def batches(pixels: Pixels, size: int) -> Pixels:
    """The last is filled up with the first images."""
    return np.resize(pixels, (-(-len(pixels) // size), size, *pixels.shape[1:]))


def _cut_out(model: onnx.ModelProto, feeding: Feeding, cuts: list[Cut]) -> onnx.ModelProto:
    trunk = pruned(model, list(dict.fromkeys(cut.tensor for cut in cuts)))
    middle = list(trunk.graph.node)
    del trunk.graph.node[:]
    build = Builder(trunk.graph, "trunk")
    feeding.add_nodes(build, PIXELS)
    trunk.graph.node.extend(middle)
    build.add("Concat", *(_features(build, cut) for cut in cuts), axis=1, output=JOINED)
    trunk.graph.input[0].name, trunk.graph.output[0].name = PIXELS, JOINED
    return trunk


def _features(build: Builder, cut: Cut) -> str:
    values, width = build.add("Cast", cut.tensor, to=TensorProto.FLOAT), cut.weight.shape[1]
    if cut.channel_axis == 1:
        values = build.add("GlobalAveragePool", values)
    elif cut.channel_axis:  # a layer takes its channels first or last
        places = build.add("Reshape", values, [0, -1, width])
        values = build.add("GlobalAveragePool", build.add("Transpose", places, perm=[0, 2, 1]))
    return build.add("Reshape", values, [-1, width])


def _finish(trunk: onnx.ModelProto, image: tuple[int, ...], width: int) -> onnx.ModelProto:
    graph = trunk.graph
    takes, gives = graph.input[0].name, graph.output[0].name
    del graph.input[:], graph.output[:]
    graph.input.append(helper.make_tensor_value_info(takes, TensorProto.UINT8, ["batch", *image]))
    graph.output.append(helper.make_tensor_value_info(gives, TensorProto.FLOAT, ["batch", width]))
    anonymise(graph, {takes: INPUT_NAME, gives: FEATURES})
    return trunk


def _takes_any_batch(trunk: onnx.ModelProto, pixels: Pixels, expected: np.ndarray) -> bool:
    try:
        session = session_of(trunk)
        found = {size: session.run(None, {INPUT_NAME: pixels[:size]})[0] for size in (1, 3, len(pixels))}
    except SESSION_ERRORS:
        return False
    allowed = BATCH_TOLERANCE * np.abs(expected).max()
    return all(
        one.shape == expected[:size].shape and np.abs(one - expected[:size]).max() <= allowed
        for size, one in found.items()
    )


def _with_free_reshapes(fixed: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """Exporters write a fixed batch size into the first side of each Reshape."""
    trunk = pruned(fixed, [FEATURES])
    build, constants = Builder(trunk.graph, "free"), {one.name: one for one in fixed.graph.initializer}
    for node in trunk.graph.node:
        if node.op_type == "Reshape" and node.input[1] in constants:
            shape = numpy_helper.to_array(constants[node.input[1]]).tolist()
            if shape and (shape[0] == batch or -1 not in shape):
                node.input[1] = build.constant([0 if -1 in shape else -1, *shape[1:]])
                del node.attribute[:]  # with `allowzero`, 0 would not mean "as it is"
    return pruned(trunk, [FEATURES])


def _scanned(fixed: onnx.ModelProto, batch: int, image: tuple[int, ...], width: int) -> onnx.ModelProto:
    """The weights stay outside the loop."""
    body = helper.make_graph(
        fixed.graph.node,
        "batch",
        [helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, [batch, *image])],
        [helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, [batch, width])],
    )
    graph = fixed.graph
    del graph.node[:]
    graph.input[0].name, graph.output[0].name = PIXELS, JOINED
    build = Builder(graph, "scan")
    count = build.add("Gather", build.add("Shape", PIXELS), 0)
    filled = build.add("Mul", build.add("Div", build.add("Add", count, batch - 1), batch), batch)
    order = build.add("Reshape", build.add("Mod", build.add("Range", 0, filled, 1), count), [-1, batch])
    features = build.add("Scan", build.add("Gather", PIXELS, order), body=body, num_scan_inputs=1)
    rows = build.add("Reshape", features, [-1, width])
    build.add("Gather", rows, build.add("Range", 0, count, 1), output=JOINED)
    return fixed
