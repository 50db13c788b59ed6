"""From a trunk in torch to the graph of `trunks.py`, and the check that the two agree."""

import logging
from collections.abc import Iterable
from importlib.metadata import version
from itertools import islice

import numpy as np
import onnx
import torch
from onnx import ModelProto, TensorProto, helper
from torch import nn

from adaptctl import __version__
from adaptctl.artifacts.weights import Weights
from adaptctl.data.cache import Cache
from adaptctl.data.images import Picture, Pixels, load_pixels
from adaptctl.errors import CheckFailed
from adaptctl.export.traced import with_graph
from adaptctl.export.trunks import TRANSPOSED, bare, filled, name_nodes, rename_values, trunk_graph
from adaptctl.models.weights import trunk_of
from adaptctl.records import digest_of
from adaptctl.runtime.classifier import FEATURES
from adaptctl.runtime.session import INPUT_NAME, ImageSession

TOLERANCE = 1e-3
"""Of the features' length."""
log = logging.getLogger(__name__)
CHECKED_BATCHES = (1, 3)
"""A batch size that was traced into the graph as a constant shows only at another one."""


def traced_trunk(weights: Weights) -> bytes:
    """A trace takes seconds, so the cache keeps it for every model that is built alike."""
    built = weights.architecture.model_dump(exclude={"neck", "neck_width", "dropout"})
    taken = weights.preprocessing.model_dump(include={"size", "mean", "std", "grey"})
    key = digest_of(
        "trunk", built, taken, __version__, [version(name) for name in ("torch", "timm", "onnxscript")]
    )
    stored = Cache().get([key]).get(key)
    if stored is None:
        log.info("Tracing %s to ONNX, once.", weights.architecture.backbone)
        trunk = trunk_of(weights)
        stored = weightless_graph(trunk, weights.preprocessing.size)
        noise = np.random.default_rng(0).integers(0, 256, (3, *[weights.preprocessing.size] * 2, 3), np.uint8)
        check_against_torch(trunk, filled(stored, weights.trunk_tensors), noise)
        Cache().put({key: stored})
    return stored


def checked_on(weights: Weights, pictures: Iterable[Picture]) -> Weights:
    """With its graph, which has been shown to agree with torch for these very weights."""
    weights = with_graph(weights)
    pixels = np.stack(
        [load_pixels(one, weights.preprocessing) for one in islice(pictures, max(CHECKED_BATCHES))]
    )
    check_against_torch(trunk_of(weights), trunk_graph(weights), pixels)
    return weights


def check_against_torch(trunk: nn.Module, graph: ModelProto, pixels: Pixels) -> None:
    with torch.inference_mode():
        expected = trunk(torch.from_numpy(pixels)).numpy()
    session = ImageSession(graph.SerializeToString(), "cpu")
    for count in CHECKED_BATCHES:
        gaps = np.linalg.norm(session.run(FEATURES, pixels[:count]) - expected[:count], axis=1)
        if not gaps.max() <= TOLERANCE * np.linalg.norm(expected, axis=1).max():
            raise CheckFailed(
                "The ONNX graph's features differ from torch's, so no model was written. "
                "Train with another backbone."
            )


def weightless_graph(trunk: nn.Module, side: int) -> bytes:
    from onnxscript import ir, optimizer  # slow to import, and a trace that is in the cache needs neither

    from adaptctl.export.tracing import export_graph, silence, without_notes

    example, learnt = torch.zeros(2, side, side, 3, dtype=torch.uint8), trunk.state_dict().keys()
    with silence(), torch.no_grad():
        model = ir.from_proto(
            export_graph(trunk.eval(), (example,), [INPUT_NAME], [FEATURES], [{0: "batch"}])
        )
        # As inputs, the weights are not folded into the graph.
        for name in [name for name in model.graph.initializers if name in learnt]:
            weight = model.graph.initializers.pop(name)
            weight.const_value = None
            model.graph.inputs.append(weight)
        optimizer.optimize_ir(model)
    result = without_notes(model)
    graph = result.graph
    rename_values(graph, {one.name: f"/constant/{number}" for number, one in enumerate(graph.initializer)})
    _weights_as_initializers(graph)
    del graph.value_info[:]
    name_nodes(graph)
    return bare(result).SerializeToString()


def _weights_as_initializers(graph: onnx.GraphProto) -> None:
    """A matrix that is only transposed before its use is stored so, which int8 needs."""
    weights = {
        one.name: ([side.dim_value for side in tensor.shape.dim], tensor.elem_type)
        for one in graph.input[1:]
        for tensor in [one.type.tensor_type]
    }
    del graph.input[1:]
    renamed = {}
    for node in list(graph.node):
        shape, kind = weights.get(node.input[0], ([], 0)) if node.op_type == "Transpose" else ([], 0)
        if len(shape) == 2 and helper.get_attribute_value(node.attribute[0]) == [1, 0]:
            renamed[node.output[0]] = node.input[0] + TRANSPOSED
            weights[node.input[0] + TRANSPOSED] = shape[::-1], kind
            graph.node.remove(node)
    rename_values(graph, renamed)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        TensorProto(name=name, dims=shape, data_type=kind)
        for name, (shape, kind) in weights.items()
        if name in used
    )
